"""Threads, locks and thread pools under the baton. Start with `threads.py`."""
