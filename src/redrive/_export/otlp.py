"""Writes spans to a file of OTLP's JSON, or sends them to an OTLP/HTTP receiver."""

import base64
import json
import logging.handlers
import urllib.parse
from collections.abc import Iterable, Iterator

from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped, unused-ignore]
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from redrive.store.bundle import write_whole
from redrive.store.errors import RedriveError

_BATCH_SPANS = 512
# Well under the 4 MiB at which many receivers refuse a request.
_BATCH_CHARACTERS = 1 << 20


def write(spans: Iterable[ReadableSpan], path: str) -> int:
    """Writes one request on one line, as the Collector's file receiver reads it. Returns how many spans."""
    request = MessageToDict(encode_spans(every := list(spans)), use_integers_for_enums=True)
    scopes = (scope for resource in request["resourceSpans"] for scope in resource["scopeSpans"])
    for span in (span for scope in scopes for span in scope["spans"]):
        # Here OTLP departs from protobuf's own JSON.
        for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[name] = base64.b64decode(span[name]).hex()
    write_whole(path, [json.dumps(request, ensure_ascii=False).encode(), b"\n"], f"File {path}")
    return len(every)


def endpoint(url: str) -> str:
    try:
        parts = urllib.parse.urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise RedriveError("--otlp takes the URL of an OTLP/HTTP receiver, such as http://localhost:4318.")
    return url if parts.path.strip("/") else parts._replace(path="/v1/traces").geturl()


def shown(url: str) -> str:
    """The URL without the parts that may hold a credential."""
    parts = urllib.parse.urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def send(spans: Iterable[ReadableSpan], url: str) -> int:
    # The SDK gives the cause of a failure only to its logger.
    logger, heard = logging.getLogger("opentelemetry"), logging.handlers.BufferingHandler(1000)
    logger.addHandler(heard)
    exporter, sent = OTLPSpanExporter(url), 0
    try:
        for batch in _batches(spans):
            if exporter.export(batch) is not SpanExportResult.SUCCESS:
                cause = next((record.getMessage() for record in heard.buffer), "it gave no reason")
                cause = cause.replace(urllib.parse.urlsplit(url).query or "\0", "…").rstrip(".")
                raise RedriveError(f"{shown(url)} took {f'only {sent}' if sent else 'no'} spans: {cause}.")
            sent += len(batch)
            heard.flush()
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call, unused-ignore]
        logger.removeHandler(heard)
    return sent


def _batches(spans: Iterable[ReadableSpan]) -> Iterator[list[ReadableSpan]]:
    batch: list[ReadableSpan] = []
    size = 0
    for span in spans:
        own = sum(len(value) for value in (span.attributes or {}).values() if isinstance(value, str))
        if batch and (len(batch) == _BATCH_SPANS or size + own > _BATCH_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += own
    yield batch
