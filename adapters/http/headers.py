"""Decides which HTTP headers are secret, and which a replay compares."""

import base64
import contextlib
import re
from collections.abc import Iterable
from typing import Any

from redrive.engine.secrets.detection.names import is_secret_name
from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.scrubber import MARKED, Secrets

Headers = list[tuple[str, str]]

# Tracing, telemetry, signatures and framing: they change with the process, not with the request.
_INCIDENTAL = re.compile(
    r"traceparent|tracestate|baggage|b3|sentry-trace|user-agent|(x-)?(client-)?request-id|x-correlation-id"
    r"|x-(stainless|b3|datadog|amzn-trace|cloud-trace|goog-api-client).*|.*signature.*|.*-sha256|(content-)?digest"
    r"|content-length|content-md5|transfer-encoding|accept-encoding|connection|host|date|x-amz-date"
)


def as_text(headers: Iterable[tuple[Any, Any]]) -> Headers:
    def text(value: object) -> str:
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    return [(text(name), text(value)) for name, value in headers]


def compared(headers: Headers) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in sorted((name.lower(), value) for name, value in headers):
        if not (is_secret_name(name) or _INCIDENTAL.fullmatch(name)):
            kept[name] = f"{kept[name]}, {value}" if name in kept else value
    return kept


def hide_in_request(secrets: Secrets, headers: Headers) -> Headers:
    return [(name, _hide(secrets, name.lower(), value)) for name, value in headers]


def hide_in_response(secrets: Secrets, headers: Headers) -> Headers:
    return [
        (name, value if _only_sounds_secret(name.lower(), value) else _hide(secrets, name.lower(), value))
        for name, value in headers
    ]


def marked(headers: Headers) -> list[list[Any]]:
    """Marks the credentials in headers inside a value.

    A live agent gets them back whole; the log does not.
    """
    rows: list[list[Any]] = []
    for name, value in headers:
        parts = [value] if _only_sounds_secret(name.lower(), value) else _split(name.lower(), value)
        rows.append([name, *({MARKED: part} if index % 2 else part for index, part in enumerate(parts))])
    return rows


def unmarked(rows: list[list[Any]]) -> Headers:
    return [
        (name, "".join(part if isinstance(part, str) else part[MARKED] for part in parts))
        for name, *parts in rows
    ]


def _only_sounds_secret(name: str, value: str) -> bool:
    """A replayed agent may need such a value, as in `Access-Control-Allow-Credentials: true`."""
    return len(value) < SHORTEST and not name.endswith(("cookie", "authorization", "api-key"))


def _split(name: str, value: str) -> list[str]:
    """Splits a header's value into text to keep and credentials, by turns."""
    if name in ("cookie", "set-cookie"):
        # After a Set-Cookie's first pair come its attributes.
        first, semicolon, attributes = value.partition(";") if name == "set-cookie" else (value, "", "")
        *parts, last = re.split(r'(?:(?<==)|(?<=="))([^;"]+)', first)
        return [*parts, last + semicolon + attributes]
    if not is_secret_name(name):
        return [value]
    scheme, space, credential = value.partition(" ")
    return [scheme + space, credential] if space and name.endswith("authorization") else ["", value]


def _hide(secrets: Secrets, name: str, value: str) -> str:
    if not is_secret_name(name):
        return value
    parts = _split(name, value)
    if parts[0].lower() == "basic " and len(parts) == 2:
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(parts[1]).decode().partition(":")
            # Some services take their key as the user's name.
            secrets.hide(password or user, "password")
    parts[1::2] = [secrets.hide(part, name.removeprefix("set-")) for part in parts[1::2]]
    return "".join(parts)
