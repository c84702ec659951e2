"""Database drivers: a query is a call."""
