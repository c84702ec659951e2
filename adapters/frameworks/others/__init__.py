"""Frameworks that need little more than a row in `table.py`. Each is tested only where it is installed."""
