"""httpx's requests and responses as values, since tools return them and errors carry them."""

from typing import Any

from redrive.adapters.http.httpx_stream import text_headers
from redrive.store import codec


def _raw(headers: list[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def register(httpx: Any) -> None:
    def from_request(request: Any) -> dict[str, Any]:
        content = getattr(request, "_content", b"")
        return {
            "method": request.method,
            "url": str(request.url),
            "headers": text_headers(request),
            "body": content,
        }

    def to_request(fields: dict[str, Any]) -> Any:
        stream = httpx.ByteStream(fields["body"])
        request = httpx.Request(
            fields["method"], fields["url"], headers=_raw(fields["headers"]), stream=stream
        )
        request.read()
        return request

    def from_response(response: Any) -> dict[str, Any]:
        if not (response.is_closed or hasattr(response, "_content")):
            raise codec.Unencodable("a response that is still streaming cannot be logged: read it first")
        return {
            "status": response.status_code,
            "headers": text_headers(response),
            "body": getattr(response, "_content", b""),
            "request": response._request,
            "history": response.history,
            "elapsed": getattr(response, "_elapsed", None),
        }

    def to_response(fields: dict[str, Any]) -> Any:
        response = httpx.Response(
            fields["status"], content=fields["body"], request=fields["request"], history=fields["history"]
        )
        # Only now, or the body would be decompressed a second time.
        response.headers = httpx.Headers(_raw(fields["headers"]))
        if fields["elapsed"] is not None:
            response.elapsed = fields["elapsed"]
        return response

    codec.register(httpx.URL, str, httpx.URL)
    codec.register(httpx.Headers, lambda headers: headers.multi_items(), httpx.Headers)
    codec.register(httpx.Request, from_request, to_request)
    codec.register(httpx.Response, from_response, to_response)
