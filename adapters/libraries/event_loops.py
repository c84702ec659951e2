"""Adapts libraries that change asyncio's event loop: nest_asyncio and uvloop."""

import asyncio
from collections.abc import Callable
from typing import Any

from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.runtimes.asyncio.hooks import drive_runs, is_reentrant, own_class
from redrive.scheduler.runtimes.asyncio.lane import StableFuture, StableTask
from redrive.scheduler.task import here


def _beneath_ours(patch_loop: Callable[..., None]) -> Callable[..., None]:
    def patch_own_class(loop: Any) -> None:
        if is_reentrant(loop) or not isinstance(loop, asyncio.BaseEventLoop):
            return patch_loop(loop)
        # It patches the class of what it is given, and asks only whether that is running.
        stand_in: Any = object.__new__(cls := own_class(loop))
        stand_in.is_running, stand_in.is_closed = loop.is_running, lambda: True
        patch_loop(stand_in)
        drive_runs(again := Patch("nest-asyncio", ""), cls)
        again.apply()

    return patch_own_class


def _keeping_classes(patch_asyncio: Callable[..., None]) -> Callable[..., None]:
    def patch_the_rest() -> None:
        """Keeps our task and future classes. nest_asyncio would put in Python's, which hash by address."""
        patch_asyncio()
        again = Patch("nest-asyncio", "")
        again.set(asyncio, "Task", StableTask)
        again.set(asyncio, "Future", StableFuture)
        again.apply()

    return patch_the_rest


def adapt_nest_asyncio(module: Any, patch: Patch) -> None:
    """Puts nest_asyncio's loop methods beneath redrive's, which allow re-entry."""
    patch.wrap(module, "_patch_loop", _beneath_ours)
    patch.wrap(module, "_patch_asyncio", _keeping_classes)


def _run(original: Any, main: Any, *, debug: bool | None = None, **options: Any) -> Any:
    with asyncio.Runner(debug=debug, loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)


def adapt_uvloop(uvloop: Any, patch: Patch) -> None:
    """Gives an agent that asks for uvloop asyncio's own loop, since uvloop's queue is native code."""
    new = uvloop.Loop.__new__

    def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
        return asyncio.SelectorEventLoop() if here.task else new(cls, *args, **kwargs)

    patch.set(uvloop.Loop, "__new__", __new__)
    if patch.has(uvloop, "run", since="0.18"):
        patch.rebind(*for_agent({uvloop.run: _run}))
