"""Which headers are secret, and which a replay compares."""

import base64
import contextlib
import re

from redrive.engine.credentials import SHORTEST, is_secret_name
from redrive.engine.secrets import Secrets

Headers = list[tuple[str, str]]

# Tracing, telemetry, signatures and framing: they change with the process, not with the request.
_INCIDENTAL = re.compile(
    r"traceparent|tracestate|baggage|b3|sentry-trace|user-agent|(x-)?(client-)?request-id|x-correlation-id"
    r"|x-(stainless|b3|datadog|amzn-trace|cloud-trace|goog-api-client).*|.*signature.*|.*-sha256|(content-)?digest"
    r"|content-length|content-md5|transfer-encoding|accept-encoding|connection|host"
)


def _is_credential(name: str) -> bool:
    return is_secret_name(name) and "idempotency" not in name


def compared(headers: Headers) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in sorted((name.lower(), value) for name, value in headers):
        if not (_is_credential(name) or _INCIDENTAL.fullmatch(name)):
            kept[name] = f"{kept[name]}, {value}" if name in kept else value
    return kept


def hide_in_request(secrets: Secrets, headers: Headers) -> Headers:
    return [(name, _hide(secrets, name.lower(), value)) for name, value in headers]


def hide_in_response(secrets: Secrets, headers: Headers) -> Headers:
    """The agent may read these on replay, so a short value that only sounds secret stays."""
    return [
        (
            name,
            _hide(secrets, name.lower(), value)
            if len(value) >= SHORTEST or "cookie" in name.lower()
            else value,
        )
        for name, value in headers
    ]


def _hide(secrets: Secrets, name: str, value: str) -> str:
    if name in ("cookie", "set-cookie"):
        # After a Set-Cookie's first pair come its attributes.
        pairs = 1 if name == "set-cookie" else 0
        return re.sub(
            r'(?<==)("?)([^;"]+)', lambda m: m[1] + secrets.hide(m[2], "cookie"), value, count=pairs
        )
    if not _is_credential(name):
        return value
    scheme, space, credential = value.partition(" ")
    if not (space and name.endswith("authorization")):
        return secrets.hide(value, name)
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            secrets.hide(base64.b64decode(credential).decode().partition(":")[2], "password")
    return f"{scheme} {secrets.hide(credential, name)}"
