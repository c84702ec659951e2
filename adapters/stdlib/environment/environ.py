"""Makes each lookup in `os.environ` a read, so that a replay needs neither the keys nor the settings.

For a copy or a scan, the log gets the names, and the values that the agent's code goes on to use.
"""

import collections.abc
import contextlib
import os
import re
import sys
import threading
from collections.abc import Collection, Iterator
from types import FrameType
from typing import Any

import attrs

from redrive.adapters.stdlib.environment import unlogged_values
from redrive.engine.program import process_state
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import BODY, current_run
from redrive.engine.run.import_reads import Import, current_import, importing
from redrive.engine.run.reads import Kind, read
from redrive.engine.secrets.placeholders import PLACEHOLDER, could_stand_for
from redrive.engine.variables.state import environment
from redrive.scheduler.origins import Origin, is_users_frame, origin_of
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here
from redrive.store import codec
from redrive.store.events import ReadEvent

_Environ: Any = type(os.environ)
_get, _set, _delete = _Environ.__getitem__, _Environ.__setitem__, _Environ.__delitem__
_names, _has, _count = _Environ.__iter__, _Environ.__contains__, _Environ.__len__
_default, _text, _empty = _Environ.setdefault, _Environ.__repr__, _Environ.clear
_ENVIRON = re.compile(r"os\.environb?")
_UNHEARD_OF = "A_NAME_THAT_NOBODY_USES"
_GO_BETWEENS = ("os", "collections.abc", "_collections_abc", __name__)
_KEYS = collections.abc.KeysView.__iter__.__code__
# These go through the names, and look up each.
_COPYING = {
    collections.abc.ItemsView.__iter__.__code__,
    collections.abc.ValuesView.__iter__.__code__,
    collections.abc.MutableMapping.update.__code__,
}


class _Scan(threading.local):
    """The string objects that a library was last given as names, by address."""

    names: dict[int, str] = {}  # noqa: RUF012


_scan = _Scan()
# What libraries have set as they were imported, such as paths into their own packages.
_set_at_import: dict[str, str | None] = {}


@attrs.define
class _Copy:
    """A scan of the environment by the user's code. It is analysed only once a value is asked for."""

    # Holds them, so that their addresses are not used again.
    names: dict[int, Any]
    is_looked_into: bool = False
    kept: Collection[str] | None = None


def _lookup(name: str) -> Any:
    try:
        return _get(os.environ, name)
    except KeyError:
        return None


def _is_name(environ: Any, key: Any) -> bool:
    return isinstance(key, str if environ is os.environ else bytes)


def _getitem(environ: Any, key: Any) -> Any:
    run = here.task and current_run()
    if not run or not _is_name(environ, key):
        return _get_for_world(environ, key)
    name, variables = os.fsdecode(key), run.variables
    is_for_library = _scan.names.pop(id(key), None) is key
    if name in variables.own:
        return _get(environ, key)
    if is_for_library:
        return unlogged_values.handed_out(run, name, _get(environ, key))
    if variables.copies and not _is_wanted(run, environ, key, sys._getframe(1)):
        return unlogged_values.unlogged(
            run, name, None if _lookup(name) is None else _get(environ, key), type(key)
        )
    real: list[Any] = []

    def fetch() -> Any:
        real.append(held := _lookup(name))
        return held and run.secrets.hide_if_password(held, name)

    logged = read(variables.source(name), fetch, kind=Kind.SETTING)
    value = real[0] if real else logged
    if value is None:
        raise KeyError(key)
    return value if environ is os.environ else os.fsencode(value)


def _get_for_world(environ: Any, key: Any) -> Any:
    library = current_import()
    if (here.thread or library) and _scan.names.pop(id(key), None) is not key and _is_name(environ, key):
        _keep_for_import(name := os.fsdecode(key))
        if library and not _is_agents_own(name):
            value = library.setting(
                f"environment {name}",
                lambda: _lookup(name),
                lambda secrets, held: held and secrets.hide_if_password(held, name),
                is_own=_is_libraries_own(name),
            )
            if value is None:
                raise KeyError(key)
            return value if environ is os.environ else os.fsencode(value)
    return _get(environ, key)


def _is_agents_own(name: str) -> bool:
    run = run_of_thread()
    return run is not None and name in run.variables.own


def _is_libraries_own(name: str) -> bool:
    return name in _set_at_import and _set_at_import[name] == _lookup(name)


def _place(frame: FrameType) -> tuple[int, int]:
    """Identifies the instruction that is scanning. `dict(os.environ)` gets names and values in one."""
    if frame.f_code is _KEYS and frame.f_back:
        frame = frame.f_back
    return id(frame), -1 if frame.f_code in _COPYING else frame.f_lasti


def _is_wanted(run: ActiveRun, environ: Any, key: Any, caller: FrameType) -> bool:
    copy = run.variables.copies.get(_place(caller))
    if copy is None or id(key) not in copy.names or not (asker := _asker(caller)):
        return True
    if not copy.is_looked_into:
        with acting_as(None):
            values = dict(environ)
        copy.kept, copy.is_looked_into = unlogged_values.in_use(asker, _ENVIRON, values), True
    return copy.kept is None or os.fsdecode(key) in copy.kept


def _contains(environ: Any, key: Any) -> Any:
    """Logs only whether the variable is set, since `in` makes no use of its value."""
    run = here.task and current_run()
    if not _is_name(environ, key) or (run and not unlogged_values.keeps_only_used(run)):
        return _has(environ, key)
    name = os.fsdecode(key)
    if (library := current_import()) and not _is_agents_own(name) and _scan.names.get(id(key)) is not key:
        source = f"environment {name} is set"
        return library.setting(source, lambda: _lookup(name) is not None, is_own=_is_libraries_own(name))
    if not run or name in run.variables.own or _scan.names.get(id(key)) is key:
        return _lookup(name) is not None
    return read(f"{run.variables.source(name)} is set", lambda: _lookup(name) is not None, kind=Kind.SETTING)


def _setitem(environ: Any, key: Any, value: Any) -> None:
    run = current_run()
    if not (run and _is_name(environ, key) and unlogged_values.is_stand_in(value)):
        _set(environ, key, value)
    if current_import():
        _set_at_import[os.fsdecode(key)] = os.fsdecode(value)
    if learner := run or run_of_thread():
        with acting_as(None):
            learner.secrets.learn_environment({os.fsdecode(key): os.fsdecode(value)})
    if run and here.task and unlogged_values.is_unlogged(run, os.fsdecode(key), value):
        take_as_loaded(run, os.fsdecode(key))
    elif run:
        # What the agent sets is its own state. What a body sets is the world's.
        (run.variables.own.add if here.task else run.variables.own.discard)(os.fsdecode(key))


def _delitem(environ: Any, key: Any) -> None:
    run = here.task and current_run()
    if not (run or current_import()):
        _delete(environ, key)
        return
    if not _contains(environ, key):
        raise KeyError(key)
    if run:
        run.variables.own.add(os.fsdecode(key))
    else:
        _set_at_import[os.fsdecode(key)] = None
    with contextlib.suppress(KeyError):
        _delete(environ, key)


def _clear(environ: Any) -> None:
    if not (run := here.task and current_run()) or not unlogged_values.keeps_only_used(run):
        _empty(environ)
        return
    for key in list(_names(environ)):
        _delete(environ, key)
    run.variables.own.clear()
    run.variables.clearings += 1


def _iter(environ: Any) -> Any:
    """Only the user's own code has its scans logged: libraries look through everything for proxies."""
    library = current_import()
    if here.task is None and here.thread is None and library is None:
        return _names(environ)
    caller, run = sys._getframe(1), current_run()
    asker, is_selective = _asker(caller), bool(run and unlogged_values.keeps_only_used(run))
    if here.task and is_users_frame(asker) and (environ is os.environ or is_selective):
        names = _logged_names(environ)
        if run and is_selective:
            run.variables.copies[_place(caller)] = _Copy({id(name): name for name in names})
        return iter(names)
    is_agents = here.task is not None
    with acting_as(None):
        names = list(_names(environ))
        if asker and (run := run_of_thread()) and run.variables.loaded and (is_agents or _is_importing()):
            _keep_for_scan(run, asker)
    is_text = environ is os.environ
    today, logged = (
        _picked_at_import(library, asker, names, is_text=is_text) if library and asker else ([], [])
    )
    _scan.names = {id(name): name for name in names if name not in today and name not in logged}
    return iter(names if logged == today else [*_scan.names.values(), *logged])


def _picked_at_import(
    library: Import, asker: FrameType, names: list[Any], *, is_text: bool
) -> tuple[list[Any], list[Any]]:
    """The names that a library picks out of a scan, as by a prefix: today's, and those in the log."""
    if origin_of(asker.f_code.co_filename) is Origin.PLUMBING:
        return [], []
    with importing(None):
        from redrive.engine.variables.uses import used

        # A scan that would take this name too only leaves some out, and so may take any value.
        unheard_of = _UNHEARD_OF if is_text else os.fsencode(_UNHEARD_OF)
        today = used(asker, _ENVIRON, [*names, unheard_of])
    if today is None or unheard_of in today:
        return [], []
    source = f"names picked by {asker.f_globals.get('__name__')}:{asker.f_code.co_qualname}"
    return today, library.setting(source, lambda: today)


def _len(environ: Any) -> Any:
    if (
        (run := here.task and current_run())
        and unlogged_values.keeps_only_used(run)
        and is_users_frame(sys._getframe(1))
    ):
        return read("number of variables", lambda: _count(environ), lambda made_up: _count(environ))
    return _count(environ)


def _repr(environ: Any) -> Any:
    run = here.task and current_run()
    if not (run and unlogged_values.keeps_only_used(run) and is_users_frame(sys._getframe(1))):
        return _text(environ)
    return f"environ({ {key: environ[key] for key in _logged_names(environ)} })"


def _logged_names(environ: Any) -> Any:
    names = read("environment", lambda: list(_names(os.environ)), kind=Kind.EXACT)
    return names if environ is os.environ else list(map(os.fsencode, names))


def _asker(frame: FrameType | None) -> FrameType | None:
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return frame


def run_of_thread() -> ActiveRun | None:
    """Returns this thread's run, even while it imports a library, which it does as the world."""
    run = here.thread and here.thread.scheduler.world
    return run if isinstance(run, ActiveRun) and not run.scheduler.over else None


def _is_importing() -> bool:
    frame: FrameType | None = sys._getframe(1) if BODY.get() is None else None
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and origin_of(frame.f_code.co_filename) is Origin.LIBRARY


def _keep_for_import(name: str) -> None:
    if (run := run_of_thread()) and name in run.variables.loaded and _is_importing():
        _keep(run, name)


def _keep_for_scan(run: ActiveRun, asker: FrameType) -> None:
    """Logs the loaded variables that a library picks out of a scan, as by a prefix."""
    if run.variables.are_todays and origin_of(asker.f_code.co_filename) is Origin.LIBRARY:
        from redrive.engine.variables.uses import used

        names = list(_names(os.environ))
        if (picked := used(asker, _ENVIRON, names)) is not None and len(picked) < len(names):
            for name in run.variables.loaded.keys() & picked:
                _keep(run, name)


def _keep(run: ActiveRun, name: str) -> None:
    """Logs a loaded variable that was used outside the agent's tasks.

    `take_as_loaded` sets it for a replay.
    """
    source = run.variables.source(name)
    if source not in run.settings and name not in run.variables.own and (held := _lookup(name)) is not None:
        fields = run.settings[source] = {"value": run.loggable(run.secrets.hide_if_password(held, name))}
        run.journal.log("read", "main", {"source": source, "site": ["", 0], **fields, "setting": True})


def take_as_loaded(run: ActiveRun, name: str) -> None:
    """Notes a variable that was set to a value the agent has not seen, as by a file.

    A replay sets what was used.
    """
    variables = run.variables
    variables.own.discard(name)
    variables.loaded.setdefault(name, 0)
    with acting_as(None):
        event = variables.recorded.get(variables.source(name))
        value = (
            codec.decode(event.value) if isinstance(event, ReadEvent) and event.value is not None else None
        )
        if isinstance(value, str) and not (variables.are_todays and _lookup(name) is not None):
            _set(os.environ, name, value)
        if process_state.is_native(name):
            _keep(run, name)


@contextlib.contextmanager
def giving_way() -> Iterator[None]:
    """Lets a loader of defaults replace placeholders, while a recorded agent's module is imported.

    A variable restored from the log must not keep out the very key that its placeholder stands for.
    """
    now = {} if here.task else environment()
    held = {name: value for name, value in now.items() if PLACEHOLDER.search(value)}
    for name in held:
        del os.environ[name]
    try:
        # What a file sets is an input, though a library loads it.
        with importing(None):
            yield
    finally:
        for name, value in held.items():
            if not could_stand_for(value, os.environ.get(name, "")):
                os.environ[name] = value


def _setdefault(environ: Any, key: Any, value: Any) -> Any:
    held = _lookup(key) if here.task is None and environ is os.environ and isinstance(value, str) else None
    if held and PLACEHOLDER.search(held) and could_stand_for(held, value):
        environ[key] = value
    return _default(environ, key, value)


def adapt(patch: Patch) -> None:
    # For `environment`.
    patch.need(_Environ, "_data")
    for method in (_getitem, _setitem, _delitem, _contains, _iter, _len, _repr):
        patch.set(_Environ, f"_{method.__name__}__", method)
    patch.set(_Environ, "setdefault", _setdefault)
    patch.set(_Environ, "clear", _clear)
