"""An HTTP exchange as a call, whatever the client: a head, the body's chunks, and an end."""

import collections
import hashlib
import urllib.parse
from typing import Any

import outcome

from redrive.adapters import providers
from redrive.adapters.http import codings
from redrive.adapters.http import headers as header_rules
from redrive.adapters.http.headers import Headers
from redrive.engine.events.effects import SAFE_METHODS
from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import AsyncBody, Body, Call, Effect, aside, begin
from redrive.engine.secrets.body_headers import OF_BODY
from redrive.engine.secrets.placeholders import IN_BYTES
from redrive.scheduler.task import acting_as, here

# MERGED: Requests to a host that the user has listed as ambient, such as a telemetry collector.

_STATUS = {"status": 200, "reason_phrase": "OK", "http_version": "HTTP/1.1", "version": 11}
_HEAD = {**_STATUS, "decoded": False, "headers": [["content-type", "application/json"]]}


class Unlogged(Call):
    """In a call's place. The agent stands still for it, and a replay answers `{}` without asking."""

    def __init__(self, run: ActiveRun) -> None:
        self.run, self.finished, self.sent = run, False, None
        self.seq, self.name, self.effect, self.broken = -1, "", "read", None
        self.is_live = run.source.is_live
        self._canned = collections.deque([Chunk(_HEAD), Chunk(b"{}"), None])

    def ask(self, body: Body) -> Any:
        self.finished = True
        with acting_as(None):
            answer = body() if self.run.source.is_live else self._canned.popleft()
        self.finished = answer is None
        return answer

    async def aask(self, body: AsyncBody) -> Any:
        if not self.run.source.is_live:
            return self.ask(body)
        outcomes: list[outcome.Outcome[Any]] = []

        async def perform() -> None:
            outcomes.append(await outcome.acapture(body))

        self.finished = True
        await aside(perform)
        answer = outcomes.pop().unwrap()
        self.finished = answer is None
        return answer

    def close(self, body: Body) -> None:
        if not self.finished:
            self.ask(body)
        self.finished = True

    async def aclose(self, body: AsyncBody) -> None:
        if not self.finished:
            await self.aask(body)
        self.finished = True


def begin_exchange(run: ActiveRun, method: str, url: str, headers: Headers, body: bytes) -> Call:
    if run.capture.lists_host(url):
        return Unlogged(run)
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
    return begin("model" if is_model else "http", name, effect, lambda: args, details) or Unlogged(run)


def _without_secrets(run: ActiveRun, body: bytes, headers: Headers, details: dict[str, Any]) -> bytes:
    """For the codings that only a header tells of. Those with magic are searched like any other value."""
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
    """For the sending of a request whose body is not yet known. Its own call will be the one that counts."""
    with acting_as(None):
        header_rules.hide_in_request(run.secrets, headers)
    is_write = method not in SAFE_METHODS
    # A read is a guess, and so in doubt after a kill, unless a body makes it.
    effect: Effect = "write" if is_write and here.task is None else "read"
    call = begin(
        "transfer", f"sending {method} {urllib.parse.urlsplit(url).path}", effect, lambda: {"url": url}
    )
    if call and is_write and call.is_live:
        with acting_as(None):
            run.secure_write(call)
    return call or Unlogged(run)


def head(run: ActiveRun, status: int, headers: Headers, **more: object) -> Chunk:
    hidden = header_rules.hide_in_response(run.secrets, headers)
    fields = {"status": status, **more}
    return Chunk({**fields, "headers": _lists(headers)}, logged={**fields, "headers": _lists(hidden)})


def _lists(headers: Headers) -> list[list[str]]:
    return [list(pair) for pair in headers]


def sent_target(url: str, target: str) -> str:
    """`target` is a path, or for a proxy a whole URL."""
    parts = urllib.parse.urlsplit(url)
    return parts._replace(scheme="", netloc="").geturl() if target.startswith("/") else url


def sent_length(body: bytes, headers: Headers) -> dict[str, str]:
    return {name: str(len(body)) for name, _ in headers if name.lower() == "content-length"}
