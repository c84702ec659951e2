"""Teaches the codec httpx's requests and responses, since tools return them and errors carry them."""

from collections.abc import Iterable
from typing import Any

from redrive.adapters.http.headers import Headers, marked, unmarked
from redrive.scheduler.patching.patch import Patch
from redrive.store import codec

_STATUS_LINE = ("http_version", "reason_phrase")


def text_headers(message: Any) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.raw]


def raw_headers(headers: Iterable[Iterable[str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def status_line(response: Any) -> dict[str, str]:
    return {name: response.extensions.get(name, b"").decode("latin-1") for name in _STATUS_LINE}


def as_extensions(fields: dict[str, Any]) -> dict[str, bytes]:
    """The reverse of `status_line`."""
    return {name: fields[name].encode("latin-1") for name in _STATUS_LINE if fields[name]}


def _if_set(message: Any, name: str) -> Any:
    """Returns None for an unread body, or for a request or a duration that was never given."""
    try:
        return getattr(message, name)
    except RuntimeError:
        return None


def register(httpx: Any, patch: Patch) -> None:
    patch.need(httpx, "ByteStream")
    patch.need(httpx.Headers, "raw", "multi_items", "get_list")
    patch.need(httpx.Response, "charset_encoding", "content", "elapsed", "encoding", "is_closed", "request")
    patch.need_parameters(httpx.Response, "content", "request", "history", "stream", "extensions")

    def from_request(request: Any) -> dict[str, Any]:
        return {
            "method": request.method,
            "url": str(request.url),
            "headers": marked(text_headers(request)),
            "body": _if_set(request, "content") or b"",
        }

    def to_request(fields: dict[str, Any]) -> Any:
        stream = httpx.ByteStream(fields["body"])
        request = httpx.Request(
            fields["method"], fields["url"], headers=raw_headers(unmarked(fields["headers"])), stream=stream
        )
        request.read()
        return request

    def from_response(response: Any) -> dict[str, Any]:
        if (content := _if_set(response, "content")) is None and not response.is_closed:
            raise codec.Unencodable("a response that is still streaming cannot be logged: read it first")
        is_own = response.encoding != (response.charset_encoding or "utf-8")
        return {
            **({"encoding": response.encoding} if is_own else {}),
            "status": response.status_code,
            "headers": marked(text_headers(response)),
            "body": content or b"",
            "request": _if_set(response, "request"),
            "history": response.history,
            "elapsed": _if_set(response, "elapsed"),
            **status_line(response),
        }

    def to_response(fields: dict[str, Any]) -> Any:
        response = httpx.Response(
            fields["status"], content=fields["body"], request=fields["request"], history=fields["history"]
        )
        response.extensions = as_extensions(fields)
        # Only now, or the body would be decompressed a second time.
        response.headers = httpx.Headers(raw_headers(unmarked(fields["headers"])))
        if "encoding" in fields:
            response.encoding = fields["encoding"]
        if fields["elapsed"] is not None:
            response.elapsed = fields["elapsed"]
        return response

    patch.then(codec.register, httpx.URL, str, httpx.URL)
    patch.then(
        codec.register,
        httpx.Headers,
        lambda headers: marked(headers.multi_items()),
        # As bytes, since httpx takes only ASCII as text.
        lambda rows: httpx.Headers([(name.encode(), value.encode()) for name, value in unmarked(rows)]),
    )
    patch.then(codec.register, httpx.Request, from_request, to_request)
    patch.then(codec.register, httpx.Response, from_response, to_response)
