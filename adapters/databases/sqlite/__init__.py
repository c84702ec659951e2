"""The adapter for `sqlite3`. A query of a database on disk is a call; one in memory is the agent's own state.

Start at `connection.py`.
"""
