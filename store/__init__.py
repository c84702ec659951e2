"""Events and where they are kept. Nothing here knows the scheduler or trio.

Start with `events`, then `log` (reading a run) and `runs` (a folder of them).
"""
