"""The context variables that a tool sets. Its body shares them with its caller, so a replay sets them too.

The log names each by the module and the name that it is found under, and has its new value in a list, which
is empty if the tool took the value away.
"""

import contextvars
import functools
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from redrive.engine.run import caller_context
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.caller_context import STRUCTLOG
from redrive.scheduler.modules import imported, source_text
from redrive.scheduler.origins import is_users_class, loaded_files
from redrive.scheduler.task import Task
from redrive.store.codec.sizes import LEAVES
from redrive.store.events import Encoded, MarkType

Variable = contextvars.ContextVar[Any]
# The variables that had no value until a tool gave them one. A replay has the token that takes it away again.
_begun: contextvars.ContextVar[Mapping[Variable, contextvars.Token[Any] | None]] = contextvars.ContextVar(
    "redrive.set_by_tools"
)


def collect(
    run: ActiveRun, task: Task, tool: str, before: contextvars.Context, *, is_logged: bool
) -> Encoded | None:
    """What a body has set since `before`. Warns of what a replay cannot set: all, unless `is_logged`."""
    found: dict[str, list[Any]] = {}
    for variable, value in _changes(before):
        place, is_needed = _place_of(variable)
        if not (is_needed or (place and all(type(it) in LEAVES or is_users_class(type(it)) for it in value))):
            continue
        begun = _begun.get({})
        if place and is_logged and (value or variable in begun or _is_structlogs(variable)):
            found[place] = value
            if not value:
                _begun.set({each: token for each, token in begun.items() if each is not variable})
            elif variable not in before:
                _begun.set({**begun, variable: None})
        elif is_needed:
            text = f"the tool {tool} set the ContextVar {variable.name}, which a replay will not do again"
            fix = "return the value" if place else "make it a global"
            run.warn_of(task, MarkType.MEMORY, f"{text}; {fix}, or use --open {tool}")
    if not found:
        return None
    encoded: Encoded = run.encoder.returned(found, f"{tool} set in a ContextVar or", task).fields["value"]
    return encoded


def set_again(values: Mapping[str, list[Any]]) -> None:
    for place, value in values.items():
        module, _, name = place.partition(":")
        if module == STRUCTLOG and (structlog := imported(module)):
            # To structlog, an ellipsis is no value.
            structlog.bind_contextvars(**{name: value[0] if value else ...})
        elif variable := caller_context.variable_at(place):
            begun = dict(_begun.get({}))
            if value and (token := variable.set(value[0])).old_value is contextvars.Token.MISSING:
                _begun.set(begun | {variable: token})
            elif not value and (first := begun.pop(variable, None)):
                variable.reset(first)
                _begun.set(begun)


def _changes(before: contextvars.Context) -> Iterator[tuple[Variable, list[Any]]]:
    now = contextvars.copy_context()
    for variable, value in now.items():
        if before.get(variable, before) is not value and not variable.name.startswith("redrive."):
            yield variable, [] if value is ... and _is_structlogs(variable) else [value]
    for variable in before:
        if variable not in now:
            yield variable, []


def _is_structlogs(variable: Variable) -> bool:
    structlog = imported(STRUCTLOG)
    return bool(structlog and variable.name.startswith(structlog.STRUCTLOG_KEY_PREFIX))


@functools.lru_cache(1024)
def _place_of(variable: Variable) -> tuple[str | None, bool]:
    """Where a replay can find it, and whether the agent may well use it. A library's is mostly its own."""
    if place := caller_context.place_of(variable):
        return place, True
    if _is_structlogs(variable):
        return f"{STRUCTLOG}:{variable.name.removeprefix(sys.modules[STRUCTLOG].STRUCTLOG_KEY_PREFIX)}", True
    for module, loaded in sys.modules.copy().items():
        # Any other way to its names would set off a lazy module.
        names = object.__getattribute__(loaded, "__dict__") if issubclass(type(loaded), ModuleType) else {}
        for name, value in list(names.items()):
            if value is variable:
                return f"{module}:{name}", False
    return None, any("ContextVar" in (source_text(file) or "") for file in loaded_files().values())
