"""Turns the user's functions into tools, whose calls are logged once and served on replay.

Start at `decorators`, the public side; `dispatch` does the work, for the adapters too. `mutations` deals with
what a tool changes in memory, and `handles` and `resources` with live objects that only tools may use.
"""
