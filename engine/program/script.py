"""Runs a script or a module as `python` would, down to the exit handlers after its last line."""

import atexit
import contextlib
import functools
import gc
import importlib.machinery
import importlib.util
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import attrs

from redrive.engine.events.rules import Since
from redrive.engine.program.entry import new_main
from redrive.engine.run import tracebacks
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.project import relative_to, runs_as_recorded
from redrive.engine.run.sites import nearest_site
from redrive.engine.tools.named_tools import compile_main
from redrive.scheduler.origins import Origin, origin_of
from redrive.scheduler.runtimes.threads.pools import retire_twins
from redrive.scheduler.runtimes.threads.threads import threads_of
from redrive.scheduler.task import acting_as, ambient, here
from redrive.store.errors import RedriveError
from redrive.store.events import AgentEntry, ScriptEntry

_IGNORED = "Exception ignored in atexit callback" + (": %r" if sys.version_info < (3, 13) else " %r:")
_register, _unregister = atexit.register, atexit.unregister


def describe_script(path: str) -> dict[str, Any]:
    path = os.path.join(path, "__main__.py") if os.path.isdir(path) else path
    if os.path.exists(path) and not os.path.isfile(path):
        raise RedriveError(f"The script {path} is not a regular file, so a replay could not read it again.")
    script_bytes(path)
    return {"kind": "script", "path": relative_to(os.getcwd(), path)}


def describe_module(name: str, flags: Sequence[str] = ()) -> dict[str, Any]:
    if "-P" not in flags:
        _search_first(os.getcwd())
    if not name.partition(".")[0] or not _can_find(name.partition(".")[0]):
        raise RedriveError(f"There is no module {name!r}.")
    return {"kind": "module", "module": name}


def _can_find(top_level: str) -> bool:
    """Takes only a module's top level, since finding more would run its packages."""
    return top_level != "__main__" and importlib.util.find_spec(top_level) is not None


def script_bytes(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise RedriveError(f"The script {path} cannot be read: {error.strerror}.") from error


def run_as_main(
    run: ActiveRun, described: Mapping[str, Any], argv: list[str], folder: str, source: str | bytes
) -> None:
    """Runs a script or a module to its exit. `source` is the script's; a module is found by importing."""
    entry, sys.argv = AgentEntry(described), list(argv)
    failures: list[BaseException] = []
    search_first = (lambda folder: None) if "-P" in entry.flags else _search_first
    with _collecting_handlers(run) as handlers, _main_thread_that_ends() as end_main_thread:
        try:
            if isinstance(entry, ScriptEntry):
                file = os.path.join(folder, entry.path)
                search_first(os.path.dirname(os.path.realpath(file)))
                exec(compile_main(source, file, run.capture.tools), vars(new_main(file)))
            else:
                search_first(folder)
                _run_module(run, str(entry.module))
        except BaseException as error:
            if run.scheduler.stopped_by:
                raise
            failures.append(error)
        # Out of the block above, since what runs from here on is handling no error.
        if failures:
            failures.append(_report(run, failures.pop()))
        end_main_thread()
        _shut_down(run, handlers)
        if failures:
            raise failures.pop()


@contextlib.contextmanager
def _main_thread_that_ends() -> Iterator[Callable[[], None]]:
    """Gives a function that makes this thread look ended, as Python's main thread does after a script."""
    thread, ended = threading.current_thread(), threading.Event()

    def join(timeout: float | None = None) -> None:
        if here.task and threading.current_thread() is not thread:
            ended.wait(timeout)
        else:
            type(thread).join(thread, timeout)

    vars(thread).update(is_alive=lambda: not ended.is_set(), join=join)
    try:
        yield ended.set
    finally:
        for name in ("is_alive", "join"):
            vars(thread).pop(name, None)


@ambient
def _search_first(folder: str) -> None:
    """Puts `folder` first on the path, so that the user's `click.py` wins over the click we imported."""
    if sys.path[:1] != [folder]:
        sys.path.insert(0, folder)
    names: set[str] = set()
    # A folder that cannot be listed cannot be imported from.
    with contextlib.suppress(OSError):
        names = {entry.partition(".")[0] for entry in os.listdir(folder)} - {"__main__"}
    own = {
        name
        for name in names
        if (loaded := getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")) and loaded.has_location
        if (found := importlib.machinery.PathFinder.find_spec(name, [folder])) and found.origin
        if os.path.realpath(found.origin) != os.path.realpath(loaded.origin)
    }
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] in own] if own else ():
        del sys.modules[name]


def _run_module(run: ActiveRun, name: str) -> None:
    spec: Any = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        name = f"{name}.__main__"
        spec = importlib.util.find_spec(name)
    if spec is None:
        raise SystemExit(f"No module named {name}")
    with acting_as(None):
        run.keep_source(name, spec.origin)
        text = spec.loader.get_source(name) if run.capture.tools else None
        code = (
            compile_main(text, spec.origin, run.capture.tools, name) if text else spec.loader.get_code(name)
        )
    module = new_main(spec.origin)
    vars(module).update(__spec__=spec, __package__=spec.parent, __loader__=spec.loader)
    sys.argv[0] = spec.origin
    exec(code, vars(module))


def _report(run: ActiveRun, error: BaseException) -> BaseException:
    """Prints an uncaught error. Gives what the process ends with, which `sys.excepthook` may change."""
    if not isinstance(error, SystemExit):
        tracebacks.hide_machinery(error)
        vars(sys).update(last_type=type(error), last_value=error, last_traceback=error.__traceback__)
        if sys.version_info >= (3, 12):
            sys.last_exc = error
        try:
            _print_error(error, sys.excepthook)
        except SystemExit as exit:
            return _report(run, exit)
        except Exception as failure:
            tracebacks.hide_machinery(failure)
            print("Error in sys.excepthook:", file=sys.stderr)
            _print_error(failure, sys.__excepthook__)
            print("\nOriginal exception was:", file=sys.stderr)
            _print_error(error, sys.__excepthook__)
        return error
    if not isinstance(error.code, int | None):
        print(error.code, file=sys.stderr)
    if run.capture_rules >= Since.SCRIPT_EXIT:
        # Python is done with the error here, and so with the variables of the functions that it left.
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            with contextlib.suppress(RuntimeError):
                frame.clear()
    return error


def _print_error(error: BaseException, hook: Callable[..., object]) -> None:
    # Before Python 3.13 the built-in hook reads source lines from the disk, and not the kept ones.
    if hook is sys.__excepthook__ and runs_as_recorded():
        traceback.print_exception(error)
    else:
        hook(type(error), error, error.__traceback__)


@attrs.frozen(eq=False)
class _Handler:
    """One registration with `atexit`, by the agent or by the world."""

    call: functools.partial[Any]
    is_agents: bool


class _ExitHandlers:
    """A script's `atexit` handlers and `weakref.finalize` callbacks, which are part of its run.

    Those of the process around it are not, nor those that a library registers as it is imported.
    """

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
        """Runs the agent's. The world's are left to Python, unless one must come before the agent's."""
        # Python runs none that is registered from here on.
        waiting = self._handlers[:] if self._run.capture_rules >= Since.SCRIPT_EXIT else None
        while handlers := self._handlers if waiting is None else waiting:
            handler = handlers.pop()
            if waiting is not None and handler not in self._handlers:
                continue
            if handler.is_agents:
                _call(handler.call)
            elif any(each.is_agents for each in handlers):
                with acting_as(None):
                    if call := self._run.only_live(functools.partial(_take_from_python, handler, handlers)):
                        _call(call)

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


def _take_from_python(handler: _Handler, others: list[_Handler]) -> functools.partial[Any]:
    """Unregisters one of the world's handlers, so that it can be called early."""
    _unregister(handler.call.func)
    # That took away each registration of the function.
    for other in others:
        if not other.is_agents and other.call.func == handler.call.func:
            _register(other.call.func, *other.call.args, **other.call.keywords)
    return handler.call


def _call(handler: functools.partial[Any]) -> None:
    try:
        handler()
    except (Exception, SystemExit) as error:
        tracebacks.hide_machinery(error)
        print(_IGNORED % (handler.func,), file=sys.stderr)
        traceback.print_exception(error)


@contextlib.contextmanager
def _collecting_handlers(run: ActiveRun) -> Iterator[_ExitHandlers]:
    handlers, is_open = _ExitHandlers(run), True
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
        if (
            is_open
            and here.task
            and run.capture_rules >= Since.SCRIPT_EXIT
            and nearest_site().origin is Origin.PROJECT
        ):
            handlers.add_finalizer(finalizer)

    vars(atexit).update(register=register, unregister=unregister)
    weakref.finalize.__init__ = init  # type: ignore[method-assign]
    try:
        yield handlers
    finally:
        is_open = False
        vars(atexit).update(register=own_register, unregister=own_unregister)
        weakref.finalize.__init__ = own_init  # type: ignore[method-assign]


def _shut_down(run: ActiveRun, handlers: _ExitHandlers) -> None:
    scheduler = run.scheduler
    retire_twins(scheduler, wait=True)
    while waiting := [thread for thread in threads_of(scheduler) if not thread.daemon]:
        for thread in waiting:
            thread.join()
    handlers.run()
    if run.capture_rules >= Since.SCRIPT_EXIT and here.task:
        _flush_open_files(run)


def _flush_open_files(run: ActiveRun) -> None:
    """Flushes the agent's files. Python would as it exits, but by then the log is closed."""
    if _still_open(run):
        # Whether garbage has been collected by now is chance, and a replay must find the same files.
        gc.collect()
    for file in _still_open(run):
        # The data stays in the buffer, so Python meets the same error and deals with it.
        with contextlib.suppress(OSError):
            file.flush()


def _still_open(run: ActiveRun) -> list[IO[Any]]:
    files = []
    for file in list(run.files.open):
        # One whose buffer has been detached.
        with contextlib.suppress(ValueError):
            files += [] if file.closed else [file]
    return files
