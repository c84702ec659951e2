"""Threads and event loops under the baton."""
