"""The adapter for pymongo, sync and async. The agent keeps its real client, and each operation is a call.

Start at `client.py`. `operations.py` has the methods of collections and databases, and `cursors.py` and
`sessions.py` have what stays open on the server between them. `bson_types.py` lets documents be logged.
"""
