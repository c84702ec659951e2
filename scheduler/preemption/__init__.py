"""Taking the baton from a thread that has not given it back. Start with `overstays.py`.

`watchdog.py` notices such a thread, and `places.py` reads its stack. `switches.py` forces switches, to look
for races.
"""
