"""The adapter for gRPC's clients. Channels, interceptors and serializers stay agent code.

Start at `rpc.py`, which has what `blocking.py` and `aio.py` share. `connectivity.py` has the states of a
channel, `credentials.py` hides logins, and `messages.py` turns protobuf into data and back.
"""
