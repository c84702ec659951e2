"""Goes as soon as its last importers have moved to `_api.replay` and `_hooks`."""

from redrive._api.replay import Ref, find
from redrive._api.replay import replay_options as stage_options
from redrive._hooks import hooks

__all__ = ["Ref", "find", "hooks", "stage_options"]
