"""Begins the call for an HTTP request, whatever the client. Its answers are a head, chunks and an end."""

import hashlib
import urllib.parse
from typing import Any

from redrive.adapters import providers
from redrive.adapters.http import codings
from redrive.adapters.http import headers as header_rules
from redrive.adapters.http.headers import Headers
from redrive.adapters.network.connection import channel_to
from redrive.engine.events.effects import SAFE_METHODS
from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call, Effect, UnloggedCall, aside, begin
from redrive.engine.secrets.body_headers import OF_BODY
from redrive.engine.secrets.placeholders import IN_BYTES
from redrive.scheduler.task import acting_as, here

# What a replay answers for a host that the user has listed as ambient, such as a telemetry collector.
_STATUS = {"status": 200, "reason_phrase": "OK", "http_version": "HTTP/1.1", "version": 11}
_HEAD = {**_STATUS, "decoded": False, "headers": [["content-type", "application/json"]]}


def begin_exchange(run: ActiveRun, method: str, url: str, headers: Headers, body: bytes) -> Call:
    if run.capture.lists_host(url):
        return _unlogged(run)
    with acting_as(None):
        is_model = providers.is_model_call(method, url, body)
        changes_nothing = not providers.runs_remote_tools(body) if is_model else method in SAFE_METHODS
        effect: Effect = "read" if changes_nothing else "write"
        details = {"headers": _lists(header_rules.hide_in_request(run.secrets, headers))}
        args: dict[str, Any] = {"method": method, "url": url, "body": body}
        if run.capture_rules >= Since.SECRETS_IN_PIECES:
            args["body"] = body and _without_secrets(run, body, headers, details)
            headers = [pair for pair in headers if not OF_BODY.fullmatch(pair[0].lower())]
        if effect == "write":
            args["headers"] = header_rules.compared(headers)
    name = f"{method} {urllib.parse.urlsplit(url).path}"
    # A thread that a tool left behind may outlive the run while its request's body is being read.
    kind, channel = "model" if is_model else "http", _channel(run, url)
    return begin(kind, name, effect, lambda: args, details, channel=channel) or _unlogged(run)


def _channel(run: ActiveRun, url: str) -> str | None:
    host, _, port = urllib.parse.urlsplit(url).netloc.rpartition(":")
    return channel_to(run, (host, int(port))) if port.isdecimal() else None


def _unlogged(run: ActiveRun) -> Call:
    return UnloggedCall(run, [Chunk(_HEAD), Chunk(b"{}"), None])


def _without_secrets(run: ActiveRun, body: bytes, headers: Headers, details: dict[str, Any]) -> bytes:
    """Scrubs a body in a coding that only a header reveals.

    One with magic bytes is searched like any value.
    """
    if (names := codings.named_in(headers)) in ([], ["gzip"], ["zstd"]):
        return body

    def hide(content: bytes) -> bytes:
        hidden = run.secrets.scrub_text(content)
        # Where they can be seen, so that a resumed run never sends one.
        if found := IN_BYTES.findall(hidden):
            details["placeholders"] = sorted({each.decode() for each in found})
        return hidden

    try:
        return codings.rewrite(codings.unchunked(body) if "aws-chunked" in names else body, names, hide)
    except MemoryError as error:
        return f"not logged, since {error}. SHA-256: {hashlib.sha256(body).hexdigest()}".encode()


def begin_transfer(run: ActiveRun, method: str, url: str, headers: Headers) -> Call:
    """Begins a call for sending a request whose body is not yet known. The request's own call follows."""
    with acting_as(None):
        header_rules.hide_in_request(run.secrets, headers)
    is_write = method not in SAFE_METHODS
    # A read is a guess, and so in doubt after a kill, unless a body makes it.
    effect: Effect = "write" if is_write and here.task is None else "read"
    call = begin(
        "transfer", f"sending {method} {urllib.parse.urlsplit(url).path}", effect, lambda: {"url": url}
    )
    if call and is_write:
        call.secure()
    return call or _unlogged(run)


def head(run: ActiveRun, status: int, headers: Headers, **more: object) -> Chunk:
    hidden = header_rules.hide_in_response(run.secrets, headers)
    fields = {"status": status, **more}
    return Chunk({**fields, "headers": _lists(headers)}, logged={**fields, "headers": _lists(hidden)})


def _lists(headers: Headers) -> list[list[str]]:
    return [list(pair) for pair in headers]


def sent_target(url: str, target: str) -> str:
    """Returns `url` in the form of `target`, which is a path, or for a proxy a whole URL."""
    parts = urllib.parse.urlsplit(url)
    return parts._replace(scheme="", netloc="").geturl() if target.startswith("/") else url


def sent_length(body: bytes, headers: Headers) -> dict[str, str]:
    return {name: str(len(body)) for name, _ in headers if name.lower() == "content-length"}


def closing_as_world(close: Any) -> Any:
    """Wraps a client's async close method, since its pool of connections belongs to the world."""

    async def closing(*args: Any, **kwargs: Any) -> None:
        await aside(lambda: close(*args, **kwargs))

    return closing
