"""A run as the SDK's spans: one for the run, and one for each step and each call."""

import importlib.metadata
import os
from collections.abc import Iterator
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from redrive._describe import views
from redrive._export.attributes import Attributes, of_call
from redrive._export.ids import span_id, trace_id
from redrive.engine.divergence import error_summary
from redrive.engine.history import exchanges, outcome_of, tags_of
from redrive.store import codec
from redrive.store.events import Event
from redrive.store.log import Log

_SCHEMA = "https://opentelemetry.io/schemas/1.41.0"
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_UNANSWERED = ("in_doubt", "unfinished", "attempted")


def spans(log: Log, *, content: bool) -> Iterator[ReadableSpan]:
    make = _Maker(log, content)
    outcome = outcome_of(log, log.last)
    found = {f"redrive.tag.{key}": value for key, value in make.tags.items()}
    found |= {
        "redrive.run.outcome": outcome,
        "redrive.run.parent": log.start.data.get("parent", {}).get("run"),
    }
    found["redrive.run.redacted"] = log.start.data.get("redacted", {}).get("asked")
    error = None if outcome in ("ok", "running") else outcome
    yield make.agent(os.path.basename(views.agent_of(log.start)), log.start, log.last, None, found, error)
    steps, parents = views.nesting(log.events())
    for entered, left in steps:
        yield make.agent(entered.data["name"], entered, left or log.last, parents[entered.seq], {}, None)
    for exchange in exchanges(log.events()):
        call, status = exchange.call, exchange.status
        name, found = of_call(exchange, content=content)
        error = status if status == "error" or (status in _UNANSWERED and not log.active) else None
        yield make.span(name, call, exchange.result or log.last, parents[call.seq], found, error)


class _Maker:
    def __init__(self, log: Log, content: bool) -> None:
        self._log, self._content, self._trace = log, content, int(trace_id(log), 16)
        self.tags = tags_of(log.events())
        self._scope = InstrumentationScope("redrive", importlib.metadata.version("redrive"), _SCHEMA)
        self._resource = Resource.create()
        if str(self._resource.attributes.get("service.name")).startswith("unknown_service"):
            service = _storable(os.path.basename(views.agent_of(log.start)))
            self._resource = self._resource.merge(Resource({"service.name": service}))

    def agent(
        self, name: str, first: Event, last: Event, parent: int | None, found: Attributes, error: str | None
    ) -> ReadableSpan:
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        own["gen_ai.provider.name"] = "redrive"
        return self.span(f"invoke_agent {name}", first, last, parent, own | found, error)

    def span(
        self, name: str, first: Event, last: Event, parent: int | None, found: Attributes, error: str | None
    ) -> ReadableSpan:
        found |= {"redrive.run.id": self._log.id, "redrive.event.seq": first.seq, "redrive.task": first.task}
        found["gen_ai.conversation.id"] = self.tags.get("conversation")
        detail = None
        if error in ("error", "failed") and "error" in last.data:
            raised = codec.to_json(last.data["error"])
            error = str(raised.get("$type") if isinstance(raised, dict) else error).removeprefix("builtins.")
            detail = _storable(error_summary(last.data["error"])) if self._content else None
        found["error.type"] = error or found.get("error.type")
        is_inside = found.get("redrive.call.type") != "http" and "url.full" not in found
        return ReadableSpan(
            _storable(name),
            self._context(first.seq),
            self._caller() if parent is None else self._context(parent),
            self._resource,
            {_storable(key): _storable(value) for key, value in found.items() if value is not None},
            kind=SpanKind.INTERNAL if is_inside else SpanKind.CLIENT,
            status=Status(StatusCode.ERROR, detail) if found["error.type"] else Status(StatusCode.UNSET),
            start_time=_nanoseconds(first.time),
            end_time=_nanoseconds(max(first.time, last.time)),
            instrumentation_scope=self._scope,
        )

    def _context(self, seq: int) -> SpanContext:
        return SpanContext(self._trace, int(span_id(self._log, seq), 16), False, _SAMPLED)

    def _caller(self) -> SpanContext | None:
        trace = self._log.start.data.get("trace")
        return SpanContext(self._trace, int(trace["span_id"], 16), True, _SAMPLED) if trace else None


def _nanoseconds(seconds: float) -> int:
    return min(round(seconds * 1e6) * 1000, 2**64 - 1)


def _storable(value: Any) -> Any:
    """Protobuf has no lone surrogates and no large integers. Inside JSON, these escapes mean the same."""
    if isinstance(value, list):
        return list(map(_storable, value))
    if isinstance(value, str) or (type(value) is int and value.bit_length() > 63):
        return str(value).encode(errors="backslashreplace").decode()
    return value
