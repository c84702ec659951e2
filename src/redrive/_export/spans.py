"""Turns a run into OpenTelemetry spans: one for the run, and one for each step and each call.

A span that never finished ends at the run's last event. `error.type` is the error's class, the HTTP status,
"unfinished" or "in_doubt".
"""

import contextlib
import importlib.metadata
import os
import urllib.parse
from collections.abc import Iterator
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from redrive._describe import views
from redrive._describe.json_text import as_text
from redrive._export import messages
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.logs.history import outcome_of, tags_of
from redrive.engine.run.divergence import error_summary
from redrive.store import codec
from redrive.store.events import Event, OutcomeEvent
from redrive.store.log import Log

Attributes = dict[str, Any]

_NUMBERS = {
    "temperature": (float, "temperature"),
    "top_p": (float, "top_p", "topP"),
    "top_k": (float, "top_k", "topK"),
    "frequency_penalty": (float, "frequency_penalty", "frequencyPenalty"),
    "presence_penalty": (float, "presence_penalty", "presencePenalty"),
    "max_tokens": (int, "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"),
    "seed": (int, "seed"),
    "choice.count": (int, "n", "candidateCount"),
}


_SCHEMA = "https://opentelemetry.io/schemas/1.41.0"
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_UNANSWERED = ("in_doubt", "unfinished", "attempted")


def spans(log: Log, *, content: bool) -> Iterator[ReadableSpan]:
    make = _SpanMaker(log, content)
    outcome = outcome_of(log, log.last)
    found: Attributes = {f"redrive.tag.{key}": value for key, value in make.tags.items()}
    found["redrive.run.outcome"] = outcome
    found["redrive.run.parent"] = log.start.parent and log.start.parent.run
    found["redrive.run.redacted"] = log.start.redacted and log.start.redacted.asked
    error = None if outcome in ("ok", "running") else outcome
    yield make.agent(os.path.basename(views.agent_of(log.start)), log.start, log.last, None, found, error)
    steps, parents = views.nesting(log.events())
    for entered, left in steps:
        yield make.agent(entered.name, entered, left or log.last, parents[entered.seq], {}, None)
    for exchange in exchanges(log.events()):
        call, status = exchange.call, exchange.status
        name, found = _of_call(exchange, content=content)
        error = status if status == "error" or (status in _UNANSWERED and not log.active) else None
        yield make.span(name, call, exchange.result or log.last, parents[call.seq], found, error)


class _SpanMaker:
    """Builds the spans of one run, which share a trace, a resource and a scope."""

    def __init__(self, log: Log, content: bool) -> None:
        self._log, self._content, self._trace = log, content, int(views.trace_id(log), 16)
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
        if error in ("error", "failed") and isinstance(last, OutcomeEvent) and last.error:
            raised = codec.to_json(last.error)
            error = str(raised.get("$type") if isinstance(raised, dict) else error).removeprefix("builtins.")
            detail = _storable(error_summary(last.error)) if self._content else None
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
        return SpanContext(self._trace, int(views.span_id(self._log, seq), 16), False, _SAMPLED)

    def _caller(self) -> SpanContext | None:
        trace = self._log.start.trace
        return SpanContext(self._trace, int(trace.span_id, 16), True, _SAMPLED) if trace else None


def _of_call(exchange: Exchange, *, content: bool) -> tuple[str, Attributes]:
    """A call's span name and attributes. A model's is named by its operation, other HTTP by its method."""
    call, reply = exchange.call, views.reply_of(exchange)
    own = {
        "type": call.type,
        "effect": call.effect,
        "label": views.rerun_label(call),
        "status": exchange.status,
    }
    found: Attributes = {f"redrive.call.{name}": value for name, value in own.items()}
    if views.is_http(call):
        found |= _http(views.request_of(call), reply)
    if model := views.describe_model(call, reply):
        found |= _model(model) | (_messages(model, exchange) if content else {})
        return f"{found['gen_ai.operation.name']} {model['requested_model'] or ''}".strip(), found
    if call.type != "tool":
        return found.get("http.request.method") or call.name, found
    found |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
    found["gen_ai.tool.type"] = "function"
    if content:
        found["gen_ai.tool.call.arguments"] = as_text(codec.to_json(call.args))
        if exchange.chunks or exchange.status == "ok":
            found["gen_ai.tool.call.result"] = as_text(views.answer_of(exchange))
    return f"execute_tool {call.name}", found


def _http(request: views.Request, reply: views.Reply) -> Attributes:
    found: Attributes = {"http.request.method": request.method, "http.response.status_code": reply.status}
    with contextlib.suppress(ValueError):
        url = urllib.parse.urlsplit(request.url)
        # With no query, which is content.
        found["url.full"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        found["server.address"] = url.hostname
        found["server.port"] = url.port or {"http": 80, "https": 443}.get(url.scheme)
    return found | ({"error.type": str(reply.status)} if (reply.status or 0) >= 400 else {})


def _model(model: dict[str, Any]) -> Attributes:
    found = {
        "gen_ai.operation.name": model["operation"] or "chat",
        "gen_ai.provider.name": model["provider"] or "custom",
        "gen_ai.request.model": model["requested_model"],
        "gen_ai.request.stream": model["streamed"] or None,
        "gen_ai.response.model": model["served_model"],
        "gen_ai.response.finish_reasons": model["finish_reasons"],
        "gen_ai.usage.input_tokens": model["input_tokens"],
        "gen_ai.usage.output_tokens": model["output_tokens"],
    }
    for name, (convert, *spellings) in _NUMBERS.items():
        for value in map(model["parameters"].get, spellings):
            if type(value) in (int, float):
                with contextlib.suppress(OverflowError):
                    found[f"gen_ai.request.{name}"] = convert(value)  # type: ignore[operator]
    return found


def _messages(model: dict[str, Any], exchange: Exchange) -> Attributes:
    found = {"gen_ai.input.messages": as_text(messages.inputs(model["messages"]))}
    said = model.get("reply")
    if said is None:
        parts = views.values_of(exchange)
        text = "".join(part if isinstance(part, str) else as_text(part) for part in parts)
        said = {"text": text, "tool_calls": []}
    if model["operation"] != "embeddings" and (said["text"] or said["tool_calls"]):
        failed = exchange.status not in ("ok", "closed")
        found["gen_ai.output.messages"] = as_text(
            messages.outputs(said, model["finish_reasons"], failed=failed)
        )
    return found


def _nanoseconds(seconds: float) -> int:
    return min(round(seconds * 1e6) * 1000, 2**64 - 1)


def _storable(value: Any) -> Any:
    """Escapes lone surrogates and large integers, which protobuf lacks. Inside JSON they mean the same."""
    if isinstance(value, list):
        return list(map(_storable, value))
    if isinstance(value, str) or (type(value) is int and value.bit_length() > 63):
        return str(value).encode(errors="backslashreplace").decode()
    return value
