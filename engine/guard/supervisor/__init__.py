"""The guard's supervisor: the parent process, which answers the system calls that the filter stops.

`main_loop.py` waits for them, `decisions.py` decides each, and `files.py` answers those on files.
"""
