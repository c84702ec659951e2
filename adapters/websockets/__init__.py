"""Adapts websocket clients at the message. `messages.py` has what the two clients' adapters share.

`model_calls.py` reads OpenAI's protocols as model calls. Servers and other clients are captured as sockets.
"""
