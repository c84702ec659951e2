"""Adapters for database drivers. A query is a call, and `sql.py` tells a read from a write.

A new driver takes a file here and a row in `install.py`. `asyncpg.py` is the shortest to follow.
`sqlalchemy/` works above the drivers, and `values.py` logs their own types.
"""
