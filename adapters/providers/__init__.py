"""What a model provider's bytes mean. The log keeps only the bytes; these pure functions read them."""

from redrive.adapters.providers.calls import describe, is_model_call, withhold
from redrive.adapters.providers.editing import change_request, write_reply
from redrive.engine.events.effects import runs_remote_tools

__all__ = ["change_request", "describe", "is_model_call", "runs_remote_tools", "withhold", "write_reply"]
