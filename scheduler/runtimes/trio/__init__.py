"""trio under the baton: the real `trio.run`, with our run queue, deadlines and clock.

Start with `loop.py`.
"""
