"""Pure functions that read and write the wire formats of model providers. The log keeps only the bytes.

These patch nothing. Start at `calls.py`. A new format takes a file with a `Format`, and a row in `routes.py`.
"""

from redrive.adapters.providers.calls import describe, is_model_call, withhold
from redrive.adapters.providers.editing import change_request, write_reply
from redrive.engine.events.effects import runs_remote_tools

__all__ = ["change_request", "describe", "is_model_call", "runs_remote_tools", "withhold", "write_reply"]
