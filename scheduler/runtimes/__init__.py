"""Brings each kind of concurrency under the baton: `threads/`, `asyncio/` and `trio/`.

`loop.py` has what the two event loops share, and `patches.py` installs all three.
"""
