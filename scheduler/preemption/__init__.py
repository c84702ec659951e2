"""Taking the baton from a thread that has not given it back. Start with `overstays.py`.

`watchdog.py` notices such a thread, and `places.py` reads its stack. `switches.py` forces switches, to look
for races, and `shared_state.py` and `contention.py` find the lines of a library that are worth one.
"""
