"""Captures an app at the boundary to its server: ASGI, WSGI and Celery. Start with `wsgi.py`.

The request is the run's argument, what comes later is a call, and the response is its output. The same code
runs in a replay, with no client behind it. `redrive._hosting` is what begins and ends the live runs.
"""
