"""Records an app inside its server, with a run for each request. Start with `service.py`.

`boot/` and `servers.py` are how `redrive serve` gets between a server and its app. This file imports nothing,
since every process of the command loads it.
"""
