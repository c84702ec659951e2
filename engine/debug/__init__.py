"""The time-travel debugger. To show the state at an event, it re-drives the agent up to that event.

Start at `session.py`. It, `points.py`, `navigator.py` and `replay_process.py` run in the user's process.
`server.py` forks each re-drive, in which `driver.py` answers the session. `positions.py` has their messages.
"""
