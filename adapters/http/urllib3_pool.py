"""urllib3, and so `requests` and boto3: one call for each attempt."""

import functools
from typing import Any

from redrive.adapters.http.exchange import begin_exchange, head, sent_length, sent_target
from redrive.adapters.http.wire import READ_SIZE, Wire, as_text, whole_body
from redrive.engine.answers import Chunk
from redrive.engine.calls import current_run
from redrive.scheduler.task import ambient

_DEFAULT_PORTS = {"http": 80, "https": 443}


def _url(pool: Any, target: str) -> str:
    """Through a proxy, the target is the whole URL already."""
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port in (None, _DEFAULT_PORTS.get(pool.scheme)) else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{target}" if target.startswith("/") else target


def adapt(package: Any) -> None:
    module = package.connectionpool
    from urllib3._collections import HTTPHeaderDict
    from urllib3.response import HTTPResponse

    pool_class = module.HTTPConnectionPool
    make_request = pool_class._make_request

    @functools.wraps(make_request)
    def request_as_call(pool: Any, connection: Any, method: str, url: str, **options: Any) -> Any:
        if (run := current_run()) is None:
            return make_request(pool, connection, method, url, **options)
        given = options.get("body")
        data = whole_body(given, "utf-8")
        headers = as_text((options.get("headers") or {}).items())
        call = begin_exchange(run, method, _url(pool, url), headers, data)
        wire = Wire(call)
        # The agent's response gives the connection back, so that the pool fills alike on replay.
        for_real: dict[str, Any] = {
            "body": None if given is None else data,
            "preload_content": False,
            "response_conn": None,
        }

        def body() -> Chunk:
            target = url
            if call.sent:
                target, for_real["body"] = sent_target(call.sent[0], url), call.sent[1]
                for_real["headers"] = dict(headers) | sent_length(call.sent[1], headers)
            real = make_request(pool, connection, method, target, **options | for_real)
            encodings = real.headers.get("content-encoding", "").lower().replace(",", " ").split()
            # Unasked for, it is how a stored object was kept, and boto3 checks those very bytes.
            asked = any(name.lower() == "accept-encoding" and value != "identity" for name, value in headers)
            decoded = asked and any(each in real.CONTENT_DECODERS for each in encodings)
            wire.connect(lambda: real.read1(READ_SIZE, decode_content=decoded) or None, real.close)
            more = {"reason_phrase": real.reason, "version": real.version, "decoded": decoded}
            return head(run, real.status, as_text(real.headers.iteritems()), **more)

        inner = wire.response(call.ask(body).value, method)
        response = HTTPResponse(
            body=inner,
            headers=HTTPHeaderDict(inner.headers.items()),
            status=inner.status,
            version=inner.version,
            version_string="HTTP/1.1",
            reason=inner.reason,
            preload_content=False,
            decode_content=options.get("decode_content", True),
            original_response=inner,
            pool=pool,
            connection=options.get("response_conn"),
            retries=options.get("retries"),
            request_method=method,
            request_url=url,
        )
        # The real response has checked the length, which secrets and compression change.
        response.length_remaining = None
        if options.get("preload_content", True):
            response._body = response.read(decode_content=response.decode_content)
        return response

    pool_class._make_request = request_as_call
    module.is_connection_dropped = ambient(module.is_connection_dropped)
