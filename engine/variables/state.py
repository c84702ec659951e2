"""The environment as it is now, and what a run tracks about the variables that its agent has met."""

import collections
import os
import re
from collections.abc import Mapping
from typing import Any

import attrs

from redrive.store.events import Event

# The source of the read that says which values of a copy are logged.
IN_USE = "names in use"


@attrs.define
class Variables:
    """One run's state for variables, which the adapters for `os.environ` and `.env` files share."""

    # Those that the agent has set or deleted, which are its own state.
    own: set[str] = attrs.Factory(set)
    # How often each was set from a file, how often each file was loaded, and how often all were removed.
    loaded: collections.Counter[str] = attrs.Factory(collections.Counter)
    files: collections.Counter[str] = attrs.Factory(collections.Counter)
    clearings: int = 0
    # By name and value, the very strings that went into copies and not into the log.
    unkept: dict[tuple[str, Any], Any] = attrs.Factory(dict)
    # The copies that are being made, by the frame that makes each.
    copies: dict[tuple[int, int], Any] = attrs.Factory(dict)
    # Whether this run may reach the world, and so has a use for today's values.
    are_todays: bool = True
    # The settings of the recording that it follows.
    recorded: Mapping[str, Event] = attrs.Factory(dict)

    def source(self, name: str) -> str:
        """The source of a read of `name`. It is numbered, so a replay never gives a loaded value early."""
        changes = self.loaded[name] + self.clearings
        return f"environment {name} #{changes}" if changes else f"environment {name}"


def environment() -> dict[str, str]:
    """The environment at one instant. Iterating over `os.environ` fails if a thread removes a variable."""
    return {os.fsdecode(name): os.fsdecode(value) for name, value in vars(os.environ)["_data"].copy().items()}


def name_in(source: str) -> str | None:
    """The variable that a read of this source is about."""
    found = re.fullmatch(r"environment (.+?)(?: #\d+)?(?: is set)?", source, re.DOTALL)
    return found[1] if found else None
