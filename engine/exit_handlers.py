"""A script's `atexit` handlers are part of its run. Those of the process around it are not."""

import atexit
import contextlib
import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from redrive.engine import tracebacks
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import here

Handlers = list[functools.partial[Any]]


@contextlib.contextmanager
def collected() -> Iterator[Handlers]:
    handlers: Handlers = []
    own_register, own_unregister, is_open = atexit.register, atexit.unregister, True

    def register(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # The standard library's, such as `weakref.finalize`'s, act on the whole process.
        if is_open and here.task and origin_of(sys._getframe(1).f_code.co_filename) is not Origin.PLUMBING:
            handlers.append(functools.partial(func, *args, **kwargs))
            return func
        return own_register(func, *args, **kwargs)

    def unregister(func: Callable[..., Any], /) -> None:
        handlers[:] = [each for each in handlers if each.func != func]
        own_unregister(func)

    vars(atexit).update(register=register, unregister=unregister)
    try:
        yield handlers
    finally:
        is_open = False
        vars(atexit).update(register=own_register, unregister=own_unregister)


def run(handlers: Handlers) -> None:
    while handlers:
        handler = handlers.pop()
        try:
            handler()
        except (Exception, SystemExit) as error:
            tracebacks.hide_machinery(error)
            print(f"Exception ignored in atexit callback: {handler.func!r}", file=sys.stderr)
            traceback.print_exception(error)
