"""`redrive explore`: re-drives a recording with its answers in other legal orders, to find races.

Start at `explorer.py`. `search.py` decides which schedules to try, `forks.py` gives each a process, and
there `schedule.py` runs and judges it. A *departure* is one choice that differs from the recorded order.
"""
