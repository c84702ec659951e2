"""uvloop's queue is native code, so an agent that asks for it gets asyncio's own loop."""

import asyncio
from typing import Any

from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import Replacement
from redrive.scheduler.task import here


def _run(original: Any, main: Any, *, debug: bool | None = None, **options: Any) -> Any:
    with asyncio.Runner(debug=debug, loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)


def adapt(uvloop: Any, patch: Patch) -> None:
    new = uvloop.Loop.__new__

    def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
        return asyncio.SelectorEventLoop() if here.task else new(cls, *args, **kwargs)

    patch.set(uvloop.Loop, "__new__", __new__)
    if patch.has(uvloop, "run", since="0.18"):
        patch.rebind((uvloop.run, Replacement(uvloop.run, _run)))
