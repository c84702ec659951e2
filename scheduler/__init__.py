"""Runs one task of the agent at a time, and lets the world speak in between. Knows no log."""

# A log is replayed by the rules it was recorded under. Any change to who runs when, the numbers
# in core.py included, needs a new version here and the old rules kept beside it.
# Version 2 adds overstays. A log of version 1 has none, so the same code replays both.
RULES = 2
