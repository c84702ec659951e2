"""Adapters for HTTP clients, at the transport: each attempt at a request is one call.

Every client shares `sending.py` for the request, `exchange.py` for the call, and `bodies.py` for the
response. A new client takes a file here and a row in `install.py`. `urllib_handler.py` is the shortest to
follow.
"""
