"""What a model provider's bytes mean. The log keeps only the bytes; these pure functions read them."""

from redrive.adapters.providers._calls import describe, is_model_call
from redrive.adapters.providers._replies import write_reply
from redrive.adapters.providers._requests import change_request
from redrive.adapters.providers._withheld import withhold
from redrive.engine.model_effects import runs_remote_tools

__all__ = ["change_request", "describe", "is_model_call", "runs_remote_tools", "withhold", "write_reply"]
