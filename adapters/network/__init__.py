"""Captures sockets, and so every client that has no adapter of its own.

Start with `connection.py`, which turns what happens on one socket into calls. `sockets.py` and `tls.py` patch
the standard library to use it, and `polling.py` and `asyncio_loops.py` handle waiting for a socket.
`logins.py` and `websocket_frames.py` keep out of the log the credentials that a search of bytes would miss.
"""
