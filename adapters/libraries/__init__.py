"""Adapters for third-party libraries other than HTTP clients, database drivers and agent frameworks.

A new one takes a file here and a row in `install.py`. `caches.py` has the shortest to follow.
"""
