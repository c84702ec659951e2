"""Handles the values in a copy of the environment, or of a `.env` file, that the log leaves out.

A replay puts a stand-in string in the place of each. It may be passed on, but any other use stops the run.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from types import FrameType
from typing import Any

from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.engine.run.reads import Kind, read
from redrive.engine.run.sites import NOWHERE, nearest_site
from redrive.engine.variables.state import IN_USE, environment
from redrive.scheduler.origins import Origin
from redrive.scheduler.task import acting_as, here

_STAND_IN = re.compile(r"__not_kept_(.*)__", re.DOTALL)
_OPERATORS = "eq ne lt le gt ge hash len iter contains getitem add mul rmul mod rmod str repr format"


def keeps_only_used(run: ActiveRun) -> bool:
    """Whether the run logs only values in use. Older runs logged all of a copy, and every line of a file."""
    return run.capture_rules >= Since.ONLY_USED_VARIABLES


def in_use(frame: FrameType, origin: re.Pattern[str], values: Mapping[Any, Any]) -> Collection[str] | None:
    """Returns the names whose values to log, for the copy that `frame` is making. None stands for all."""

    def find() -> list[str] | None:
        from redrive.engine.variables.uses import used

        if (names := used(frame, origin, values)) is None:
            return None
        # That lets a stand-in be true.
        return sorted({*map(os.fsdecode, names), *(os.fsdecode(name) for name in values if not values[name])})

    names: list[str] | None = read(IN_USE, find, lambda made_up: find(), Kind.EXACT)
    return names if names is None else frozenset(names)


def handed_out(run: ActiveRun, name: str, value: Any) -> Any:
    """Remembers an unlogged value, so that it is recognised if it is set again or given to a child."""
    return run.variables.unkept.setdefault((name, value), value) if keeps_only_used(run) else value


def unlogged(run: ActiveRun, name: str, today: Any, kind: type = str) -> Any:
    """Returns today's value in a run that may hand it to a process, and otherwise a stand-in."""
    if today is not None and run.variables.are_todays:
        return handed_out(run, name, today)
    text = f"__not_kept_{name}__"
    return _Text(text) if kind is str else _Bytes(os.fsencode(text))


def is_stand_in(value: Any) -> bool:
    """Goes by the text, since a model such as MCP's parameters makes a plain string of a stand-in."""
    with acting_as(None):
        return isinstance(value, str | bytes) and bool(_STAND_IN.fullmatch(os.fsdecode(value)))


def is_unlogged(run: ActiveRun, name: str, value: Any) -> bool:
    return is_stand_in(value) or (
        type(value) in (str, bytes) and run.variables.unkept.get((name, value)) is value
    )


def _refusing(method: Callable[..., Any]) -> Callable[..., Any]:
    def use(value: Any, *args: Any, **kwargs: Any) -> Any:
        if run := here.task and current_run():
            with acting_as(None):
                name = _STAND_IN.sub(r"\1", os.fsdecode(value))
            what = f"using the variable {name}, which the recorded code did not use and the log lacks"
            run.refuse_in_replay(what, "record the run again")
        return method(value, *args, **kwargs)

    return use


def _stand_in(base: type) -> type:
    """Makes a subclass of `base` that stops the run at any use but being passed on."""
    names = [name for name in vars(base) if name[0] != "_"] + [f"__{each}__" for each in _OPERATORS.split()]
    methods = {name: _refusing(getattr(base, name)) for name in names}
    methods["__radd__"] = _refusing(lambda value, other: other + value[:])
    methods |= {
        f"__{kind.__name__}__": _refusing(lambda value, kind=kind: kind(value[:])) for kind in (int, float)
    }
    same = dict.fromkeys(("__copy__", "__deepcopy__"), lambda value, *memo: value)
    return type(base.__name__, (base,), {**methods, **same, "__bool__": lambda value: True, "__slots__": ()})


_Text, _Bytes = _stand_in(str), _stand_in(bytes)


def additions(run: ActiveRun, env: Mapping[Any, Any]) -> dict[str, str | None]:
    """Returns how a child's environment differs from the agent's, in a form that a replay can compare."""
    if env is os.environ or env is os.environb or not keeps_only_used(run):
        return {}
    with acting_as(None):
        inherited, given = environment(), {}
        for key, value in env.items():
            if isinstance(key, str | bytes) and isinstance(value, str | bytes | os.PathLike):
                name = os.fsdecode(key)
                # Python has one object for each very short string, so who made one cannot be told.
                if not is_unlogged(run, name, value) or len(os.fspath(value)) <= 1:
                    given[name] = os.fsdecode(value)
        run.secrets.learn_environment(given)
        new = [name for name, value in given.items() if value != inherited.get(name)]
        new = [name for name in new if (name, given[name]) not in run.variables.unkept]
    # A replay has another environment, so what counted as inherited must come from the log.
    found = [new, sorted(given.keys() - new)]
    added, same = read("names added", lambda: found, lambda made_up: found, Kind.EXACT)
    with acting_as(None):
        names = sorted({*added, *new} - set(same))
        return {name: given.get(name) and run.secrets.hide_if_password(given[name], name) for name in names}


def for_child(run: ActiveRun, env: Any) -> dict[str, str | None]:
    """Like `additions`, but empty if a library built `env`, from variables that are not logged."""
    if not isinstance(env, Mapping):
        return {}
    if nearest_site(else_at=NOWHERE).origin is not Origin.LIBRARY:
        return additions(run, env)
    with acting_as(None):
        run.secrets.learn_environment(
            {name: each for name, each in env.items() if type(name) is type(each) is str}
        )
    return {}


def without_stand_ins(env: Any) -> Any:
    """Drops the stand-ins from a real child's environment. They are for variables that are not set today."""
    with acting_as(None):
        if isinstance(env, dict) and any(map(is_stand_in, env.values())):
            return {name: value for name, value in env.items() if not is_stand_in(value)}
    return env


def frame_outside(*packages: str) -> FrameType:
    """Returns the nearest frame that belongs neither to redrive nor to one of these packages."""
    frame, inside = sys._getframe(1), ("redrive", *packages)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in inside:
        frame = frame.f_back
    return frame
