"""The errors that end a replay, and the wording of differences between recorded values and today's."""

import base64
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from redrive.engine.secrets import comparing
from redrive.engine.secrets.body_headers import OF_BODY
from redrive.store import codec
from redrive.store.events import Encoded

# Whether a recorded text and today's count as equal.
Alike = Callable[[str, str], bool]

_WIDTH = 160
_MOST_FIELDS = 12
_HEADER = re.compile(r'headers(?:\["|\.)([\w-]+)(?:"\])?')
_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}")


class Diverged(BaseException):
    """A replay did something other than its recording did. `str()` gives the whole report.

    It is no `Exception`, so that retry loops do not take it for their own kind of trouble.
    """

    def __init__(self, report: str, run: str = "", seq: int = 0, task: str = "") -> None:
        super().__init__(report)
        self.run, self.seq, self.task = run, seq, task


class Stopped(BaseException):
    """Unwinds what is left of an agent whose replay is over."""


def changed_fields(recorded: Encoded, now: Encoded, same: Alike) -> list[str]:
    """One line for each difference; none if the values differ only in their secrets."""
    if recorded == now:
        return []
    found = [
        each
        for each in codec.differences(recorded, now)
        if not (_same_text(each.recorded, each.now, same) or _same_but_imported(each.recorded, each.now))
    ]
    if found and all(map(_is_of_body, found)) and _is_request_with_secret(recorded):
        return []
    lines = [f"{each.path or 'value'}: {contrast(each.recorded, each.now)}" for each in found[:_MOST_FIELDS]]
    return [*lines, f"and {len(found) - _MOST_FIELDS} more"] if len(found) > _MOST_FIELDS else lines


def _is_of_body(difference: codec.Difference) -> bool:
    header = _HEADER.fullmatch(difference.path)
    return bool(header and OF_BODY.fullmatch(header[1]))


def _is_request_with_secret(args: Encoded) -> bool:
    """Earlier releases logged a body's checksums, which are of the body with the secret."""
    match codec.to_json(args):
        case {"method": str(), "url": str(), "body": dict(body)}:
            return comparing.has_placeholder(str(_as_text(body)).encode(errors="surrogateescape"))
    return False


def _same_text(recorded: Any, now: Any, same: Alike) -> bool:
    if type(recorded) is type(now) is int:
        # It may be the length of a body that had a secret.
        return max(abs(recorded), abs(now)) < 1 << 64 and same(str(recorded), str(now))
    if isinstance(recorded, dict) and isinstance(now, dict):
        recorded, now = _as_text(recorded), _as_text(now)
    return isinstance(recorded, str) and isinstance(now, str) and recorded != now and same(recorded, now)


def _as_text(form: dict[str, Any]) -> Any:
    """The text in the JSON form of bytes."""
    if len(form) == 1 and isinstance(encoded := form.get("$base64"), str):
        with contextlib.suppress(ValueError):
            return base64.b64decode(encoded).decode(errors="surrogateescape")
    return form.get("$bytes")


def _same_but_imported(recorded: Any, now: Any) -> bool:
    """A script's classes were in `__main__`, and go by its file's name once a test imports it."""
    match recorded, now:
        case {"$type": str(was)}, {"$type": str(became)} if was.startswith("__main__.") and was != became:
            module = became.removesuffix(was.removeprefix("__main__"))
            return _show(recorded).replace('"$type": "__main__.', f'"$type": "{module}.') == _show(now)
    return False


def contrast(recorded: Any, now: Any, form: str = "recorded {}, now {}") -> str:
    """Long values are shown around their first difference."""
    was, became = _show(recorded), _show(now)
    differing = (at for at, pair in enumerate(zip(was, became, strict=False)) if pair[0] != pair[1])
    at = max(next(differing, min(len(was), len(became))) - _WIDTH // 3, 0)
    return form.format(_excerpt(was, at), _excerpt(became, at))


def brief(encoded: Encoded) -> str:
    match value := codec.to_json(encoded):
        case {"method": str(), "url": str(url), "body": {"$bytes": str(body)}}:
            return _request(url, body)
    return shortened(value)


def _request(url: str, body: str) -> str:
    """An HTTP call's name has its method, and its headers would crowd out the body."""
    try:
        shown = shortened(json.loads(body))
    except (ValueError, RecursionError):
        shown = shortened(body)
    return f"the URL {_excerpt(url, 0)}" + (f" and the body {shown}" if body else "")


def shortened(value: Any) -> str:
    return _excerpt(_show(value), 0)


def _show(value: Any) -> str:
    return "nothing" if value is codec.MISSING else json.dumps(value, ensure_ascii=False)


def _excerpt(text: str, at: int) -> str:
    if len(text) <= _WIDTH:
        return text
    return ("…" if at else "") + text[at : at + _WIDTH] + ("…" if at + _WIDTH < len(text) else "")


def error_summary(encoded: Encoded) -> str:
    """An error's class and message, and those of a group's members, without addresses."""
    return _ADDRESS.sub("0x…", "; ".join(_summaries(codec.to_json(encoded))))


def _summaries(error: Any) -> Iterator[str]:
    if not isinstance(error, dict):
        yield str(error)
    elif (members := error.get("exceptions")) and isinstance(members, list):
        for member in members:
            yield from _summaries(member)
    else:
        name = re.split("[.:]", str(error.get("$type")))[-1]
        yield f"{name}: {error['message']}" if error.get("message") else name
