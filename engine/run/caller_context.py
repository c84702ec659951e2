"""What a run takes over from its caller: the project's context variables, structlog's, and the trace."""

import contextvars
import functools
import sys
from collections.abc import Mapping
from typing import Any

from redrive.engine.run.project import project_globals
from redrive.engine.values.snapshots import users_attributes
from redrive.scheduler.modules import imported

STRUCTLOG = "structlog.contextvars"


def current() -> dict[str, Any]:
    """The values of those variables, by the module and the name that each is found under."""
    context = contextvars.copy_context()
    own = {place: value for variable, value in context.items() if (place := place_of(variable))}
    bound = structlog.get_contextvars() if (structlog := imported(STRUCTLOG)) else {}
    return own | {f"{STRUCTLOG}:{name}": value for name, value in bound.items()}


@functools.lru_cache(1024)
def place_of(variable: contextvars.ContextVar[Any]) -> str | None:
    for module, name, value in project_globals():
        if value is variable:
            return f"{module}:{name}"
        is_own_class = issubclass(type(value), type) and value.__module__ == module
        for key, attribute in list((vars(value) if is_own_class else users_attributes(value) or {}).items()):
            if attribute is variable:
                return f"{module}:{name}.{key}"
    return None


def variable_at(place: str) -> contextvars.ContextVar[Any] | None:
    name, _, path = place.partition(":")
    module = sys.modules.get(name)
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), path.split("."), module)
    return found if isinstance(found, contextvars.ContextVar) else None


def restore(values: Mapping[str, Any], trace: Mapping[str, str] | None) -> None:
    """Sets them again, but for one whose module a replay has not loaded: that may be the server itself."""
    for place, value in values.items():
        name, _, path = place.partition(":")
        if name == STRUCTLOG and (structlog := imported(name)):
            structlog.bind_contextvars(**{path: value})
        elif variable := variable_at(place):
            variable.set(value)
    if trace and (api := imported("opentelemetry.trace")):
        ids = int(trace["trace_id"], 16), int(trace["span_id"], 16)
        span = api.NonRecordingSpan(api.SpanContext(*ids, False, api.TraceFlags(api.TraceFlags.SAMPLED)))
        sys.modules["opentelemetry.context"].attach(api.set_span_in_context(span))
