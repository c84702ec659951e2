"""Finds which variables of the environment, or of a `.env` file, an agent uses. Only those are logged.

`state` is what a run tracks. The rest reads the user's source, and is loaded only when needed: `uses` follows
a copy of the environment, and `at_import` finds what was read before the run began.
"""
