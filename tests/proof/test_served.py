"""A run that was recorded in a server is signed, found, exported and redacted like any other."""

import asyncio

from opentelemetry.sdk.trace import TracerProvider

import redrive as library
from support.exports import decoded, redrive, spans_in, verify

# Backwards, since the run keeps the sources of all tests.
KEY = "77a0f6e2b9-q8xk4z-vne"[::-1]
NAME = "aifoZ"[::-1]


async def agent():
    approver = await library.receive("approval")
    for piece in (KEY[:3], KEY[3:9], KEY[9:], f" {approver[:2]}", approver[2:] + " agreed", "."):
        yield piece
    await library.receive("never")


async def serve(store):
    with TracerProvider().get_tracer("shop").start_as_current_span("request") as span:
        async with library.start(agent, id="served", store=store) as run:
            await run.send("approval", NAME)
            async for piece in run.output():
                if piece == ".":
                    break
    return span.get_span_context()


def test_a_stream_that_its_client_left(signing, key, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    monkeypatch.setenv("REDRIVE_STORE", str(tmp_path))
    request = asyncio.run(serve(tmp_path))
    assert verify("served", "--key", key.public)["verdict"] == "signed"
    assert "served" in redrive("ls", "--trace", f"{request.trace_id:032x}", "--grep", f"{NAME} agreed").text

    whole, less, spans = (tmp_path / name for name in ("whole.redrive", "less.redrive", "spans.json"))
    for file, options in {whole: [], less: ["--redact", "input"], spans: ["--content"]}.items():
        redrive("export", "served", "-o", file, *options)
    root = spans_in(spans)[0]
    assert (int(root["traceId"], 16), int(root["parentSpanId"], 16)) == (request.trace_id, request.span_id)
    assert KEY[4:10] not in decoded(whole) + spans.read_text()
    assert "fia agreed" in decoded(whole) and "fia agreed" not in decoded(less)
    assert "the client left" in redrive("show", less, "--all").text
