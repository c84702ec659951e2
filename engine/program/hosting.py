"""An agent that a server, a queue or a test runner calls: how a replay calls it in their place.

Each protocol is an adapter's, and registers here. It is given a `Host`, re-drives the recording's start-ups
with that, and gives the agent.
"""

import ast
import ctypes
from collections.abc import Callable
from typing import Any

import attrs

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.store.errors import RedriveError
from redrive.store.events import FunctionEntry, Hosted

# Drives a start-up's run to its end.
Drive = Callable[[ActiveRun], Answer]


class FailedRequest(Exception):
    """The ending of a run whose app raised nothing, but answered with a server error."""


@attrs.frozen
class Host:
    """What stands in for the server of one re-driven run."""

    run: ActiveRun
    entry: FunctionEntry
    hosted: Hosted
    # As the protocol logged them.
    arguments: list[Any]
    folder: str
    # Gives the app, after re-driving its import if that was recorded.
    load: Callable[[], Any]
    # Re-drives the start-up that has this title, and says whether there is one.
    follow: Callable[[str, Drive], bool]


# By protocol: what gives the agent.
protocols: dict[str, Callable[[Host], Callable[[], Any]]] = {}


def built(found: Any, hosted: Hosted) -> Any:
    """The app, given what the entry names, which may be its factory."""
    if hosted.call is None:
        return found
    try:
        call = ast.parse(f"factory({hosted.call})", mode="eval").body
        assert isinstance(call, ast.Call)
        args = [ast.literal_eval(each) for each in call.args]
        kwargs = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, AssertionError):
        raise RedriveError(f"The factory's arguments are not literals: {hosted.call}") from None
    return found(*args, **kwargs)


def keep_for_ever(*objects: object) -> None:
    """Keeps a start-up's suspended code from the garbage collector, which would run its clean-up."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
