"""A script's `atexit` handlers and `weakref.finalize` callbacks are part of its run.

Those of the process around it are not, nor those that a library registers as it is imported.
"""

import atexit
import contextlib
import functools
import gc
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from redrive.engine import tracebacks
from redrive.engine.run import ActiveRun
from redrive.engine.sites import nearest_site
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import acting_as, here

_IGNORED = "Exception ignored in atexit callback" + (": %r" if sys.version_info < (3, 13) else " %r:")
_register, _unregister = atexit.register, atexit.unregister


@attrs.frozen(eq=False)
class _Handler:
    call: functools.partial[Any]
    is_agents: bool


class Handlers:
    def __init__(self, run: ActiveRun) -> None:
        self._run = run
        # Python runs all finalizers as one handler, which it registers with the first of them.
        self._finalizers: list[weakref.finalize[..., Any]] = []
        self._handlers: list[_Handler] = []
        self._most_finalizers = 100

    def add(self, call: functools.partial[Any], *, is_agents: bool) -> None:
        self._handlers.append(_Handler(call, is_agents))

    def remove(self, func: object) -> None:
        self._handlers = [each for each in self._handlers if each.call.func != func]

    def add_finalizer(self, finalizer: "weakref.finalize[..., Any]") -> None:
        if not self._finalizers:
            self.add(functools.partial(self._finalize), is_agents=True)
        elif len(self._finalizers) > self._most_finalizers:
            self._finalizers = [each for each in self._finalizers if each.alive]
            self._most_finalizers += len(self._finalizers)
        self._finalizers.append(finalizer)

    def run(self) -> None:
        """The world's are left to Python, but for those that must come before one of the agent's."""
        # Python runs none that is registered from here on.
        waiting = self._handlers[:] if self._run.capture_rules > 1 else None
        while handlers := self._handlers if waiting is None else waiting:
            handler = handlers.pop()
            if waiting is not None and handler not in self._handlers:
                continue
            if handler.is_agents:
                _call(handler.call)
            elif self._run.source.is_live and any(each.is_agents for each in handlers):
                with acting_as(None):
                    _unregister(handler.call.func)
                    # That took away each registration of the function.
                    for other in handlers:
                        if not other.is_agents and other.call.func == handler.call.func:
                            _register(other.call.func, *other.call.args, **other.call.keywords)
                    _call(handler.call)

    def _finalize(self) -> None:
        if any(each.atexit for each in self._finalizers):
            # Whether garbage has been collected by now is chance, and a replay must find the same ones.
            gc.collect()
        for finalizer in [each for each in reversed(self._finalizers) if each.atexit]:
            try:
                finalizer()
            except Exception as error:
                tracebacks.hide_machinery(error)
                sys.excepthook(type(error), error, error.__traceback__)


def _call(handler: functools.partial[Any]) -> None:
    try:
        handler()
    except (Exception, SystemExit) as error:
        tracebacks.hide_machinery(error)
        print(_IGNORED % (handler.func,), file=sys.stderr)
        traceback.print_exception(error)


@contextlib.contextmanager
def collected(run: ActiveRun) -> Iterator[Handlers]:
    handlers, is_open = Handlers(run), True
    own_register, own_unregister, own_init = atexit.register, atexit.unregister, weakref.finalize.__init__

    def register(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # The standard library's, such as `logging`'s, act on the whole process.
        if is_open and origin_of(sys._getframe(1).f_code.co_filename) is not Origin.PLUMBING:
            handlers.add(functools.partial(func, *args, **kwargs), is_agents=bool(here.task))
            if here.task:
                return func
        return own_register(func, *args, **kwargs)

    def unregister(func: Callable[..., Any], /) -> None:
        handlers.remove(func)
        own_unregister(func)

    @functools.wraps(own_init)
    def init(finalizer: Any, /, *args: Any, **kwargs: Any) -> None:
        own_init(finalizer, *args, **kwargs)
        if is_open and here.task and run.capture_rules > 1 and nearest_site().origin is Origin.PROJECT:
            handlers.add_finalizer(finalizer)

    vars(atexit).update(register=register, unregister=unregister)
    weakref.finalize.__init__ = init  # type: ignore[method-assign]
    try:
        yield handlers
    finally:
        is_open = False
        vars(atexit).update(register=own_register, unregister=own_unregister)
        weakref.finalize.__init__ = own_init  # type: ignore[method-assign]
