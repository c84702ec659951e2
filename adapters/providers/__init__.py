"""What a model provider's bytes mean. The log keeps only the bytes; these pure functions read them."""

from redrive.adapters.providers._calls import describe, is_model_call
from redrive.adapters.providers._remote_tools import runs_remote_tools

__all__ = ["describe", "is_model_call", "runs_remote_tools"]
