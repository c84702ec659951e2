"""The scheduler: runs one task of the agent at a time, and admits the world's answers in between.

It knows nothing of logs. Start with `core.py` (who gets the baton next) and `baton.py` (one thread's side of
that). `runtimes/` brings threads, asyncio and trio under the baton, and `preemption/` takes it from a thread
that keeps it too long.
"""

# A log is replayed by the rules it was recorded under. Any change to who runs when, the numbers
# in core.py included, needs a new version here and the old rules kept beside it.
# Version 2 adds overstays. A log of version 1 has none, so the same code replays both.
# Under version 3, waking a thread cancels its timeout at once, and not when the thread next runs.
RULES = 3
