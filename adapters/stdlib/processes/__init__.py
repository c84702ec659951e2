"""Child processes and process pools. Starting one is a write, and a replay starts none.

Start at `subprocesses.py`.
"""
