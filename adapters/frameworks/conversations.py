"""Tags a run with its framework's own id for the conversation, which links it to the other turns."""

import contextlib
from typing import Any

from redrive.engine.run.active_run import run_of
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here
from redrive.store.events import MarkType


def join(source: object, *paths: str) -> None:
    """Tags the run with the first id that one of these paths of keys and attributes leads to from `source`.

    Only the run's first counts, since later ones are mostly those of sub-agents.
    """
    task = here.task
    run = task and run_of(task)
    if not (task and run) or run.is_in_conversation:
        return
    with acting_as(None):
        ids = (_at(source, path) for path in paths)
        if (id := next((each for each in ids if each not in (None, "")), None)) is not None:
            run.is_in_conversation = True
            run.mark(task, MarkType.TAG, tags={"conversation": run.secrets.scrub_text(str(id))}, default=True)


def _at(value: Any, path: str) -> object:
    # A session may raise until its server has named it.
    with contextlib.suppress(Exception):
        for step in path.split("."):
            value = value[step] if isinstance(value, dict) else getattr(value, step)
        return value
    return None


def join_on(patch: Patch, cls: type, method: str, *paths: str) -> None:
    """Has `method` call `join`. The paths begin with `self` or with one of its keyword arguments."""

    def joining(original: Any) -> Any:
        def call(self: object, /, *args: Any, **kwargs: Any) -> Any:
            join({"self": self, **kwargs}, *paths)
            return original(self, *args, **kwargs)

        return call

    patch.wrap(cls, method, joining)
