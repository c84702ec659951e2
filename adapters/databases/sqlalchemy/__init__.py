"""The adapter for SQLAlchemy, above its pool.

Compiling, transactions, results and the ORM stay agent code. The pool and the driver are the world's: the
agent gets a `Checkout` in place of a pooled connection, and its statements are calls. Start at `hooks.py`.
"""
