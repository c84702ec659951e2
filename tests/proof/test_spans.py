"""Runs as OpenTelemetry spans. REDRIVE_TEST_OTEL_TUI names an otel-tui, whose receiver is the Collector's."""

import http.server
import json
import os
import socket
import sys
import threading

import httpx
import jsonschema
import pexpect
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import redrive as library
from redrive._export import messages, otlp
from redrive.adapters import providers
from redrive.cli.export import CAPTURE
from redrive.store.bundle import export_bundle
from redrive.store.events import Event
from redrive.store.memory import packed
from redrive.store.runs import Store
from support.commands import SHARED
from support.exports import redrive, spans_in

TRACE = {"trace_id": "0af7651916cd43dd8448eb211c80319c", "span_id": "b7ad6b7169203331"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "spans.json"


def changed(bundle, path, change):
    with Store(".").open(bundle) as log:
        export_bundle(packed(log.id, change(list(log.events())), None, None), path)
    return path


def test_each_call_and_step_is_a_span_with_its_times_and_its_event(clinic, file):
    redrive("export", clinic, "-o", file)
    run, spans = (
        library.load(clinic),
        {span["attributes"]["redrive.event.seq"]: span for span in spans_in(file)},
    )
    events, names = run.events(), {span["spanId"]: span["name"] for span in spans.values()}
    assert [(span["name"], names.get(span.get("parentSpanId"))) for _, span in sorted(spans.items())] == [
        (root := "invoke_agent clinic.py", None),
        (step := "invoke_agent triage", root),
        (tool := "execute_tool look_up_patient", step),
        ("POST", tool),
        *[("chat small", step)] * 2,
        ("GET", step),
        ("execute_tool weather", root),
        ("chat local-1", root),
        ("open Zofia.txt", root),
        ("write Zofia.txt", root),
        ("execute_tool look_up_bed", root),
    ]
    for first, last in [
        (0, events[-1]),
        *((event.call, event) for event in events if event.kind == "result"),
    ]:
        times = [int(spans[first][f"{edge}TimeUnixNano"]) // 1000 for edge in ("start", "end")]
        assert times == [round(events[first].time * 1e6), round(last.time * 1e6)]
    assert {span["attributes"]["redrive.run.id"] for span in spans.values()} == {"clinic"}
    [trace] = {span["traceId"] for span in spans.values()}
    assert len(bytes.fromhex(trace)) == 16 and len(names) == len(spans)

    by_name = {span["name"]: span for span in reversed(spans.values())}
    errors = {name: span["attributes"]["error.type"] for name, span in by_name.items() if span["status"]}
    assert errors == {
        root: "RuntimeError",
        "execute_tool look_up_bed": "LookupError",
        "GET": "404",
        "POST": "404",
    }
    chat = by_name["chat small"]
    usage = json.loads(b"".join(run.calls()[2].chunks[1:]))["usage"]
    assert chat["kind"] == 3
    assert (
        chat["attributes"].items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.response.model": "small-2026-01-01",
            "gen_ai.request.temperature": 0.5,
            "gen_ai.usage.input_tokens": usage["prompt_tokens"],
            "gen_ai.usage.output_tokens": usage["completion_tokens"],
        }.items()
    )


def test_content_is_there_only_when_asked_for(clinic, file):
    words = ["vprompt", "xsummary", "zbederror", "Lyon", "kending"]
    for options, variable, expected in [
        ([], None, []),
        (["--no-content"], "true", []),
        ([], "SPAN_ONLY", words),
        (["--content"], None, words),
    ]:
        redrive("export", clinic, "-o", file, *options, env={CAPTURE: variable})
        assert [word for word in words if word in file.read_text()] == expected


def test_a_run_inside_a_trace_keeps_that_trace(clinic, file, tmp_path):
    def inside(events):
        return [Event(0, "start", "main", events[0].time, {**events[0].data, "trace": TRACE}), *events[1:]]

    redrive("export", changed(clinic, tmp_path / "traced.redrive", inside), "-o", file, "--redact")
    assert {span["traceId"] for span in spans_in(file)} == {TRACE["trace_id"]}
    assert spans_in(file)[0]["parentSpanId"] == TRACE["span_id"]


def test_what_a_killed_run_left_open_is_an_error(clinic, file, tmp_path):
    post = library.load(clinic).calls()[1].seq
    redrive(
        "export", changed(clinic, tmp_path / "cut.redrive", lambda events: events[: post + 1]), "-o", file
    )
    errors = [span["attributes"].get("error.type") for span in spans_in(file)]
    assert errors == ["incomplete", None, "in_doubt", "in_doubt"]


def test_what_protobuf_cannot_hold_is_spelled_out(file, tmp_path):
    model = library.model("m\udc80")(lambda prompt, seed: prompt)
    run = library.record(lambda: model("a\ud800", 10**30), store=tmp_path)
    redrive("export", run.id, "--store", tmp_path, "-o", file, "--content")
    found = spans_in(file)[1]["attributes"]
    assert json.loads(found["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "a\ud800"}]
    assert found["gen_ai.request.seed"] == str(10**30)


@pytest.fixture
def validate():
    """Stricter than the schemas, whose catch-all part would let a malformed text or tool call pass."""
    if not (SHARED / "otel").is_dir():
        pytest.skip("needs OpenTelemetry's schemas in ../shared/otel")
    validators = {}
    for side in ("input", "output"):
        schema = json.loads((SHARED / "otel" / f"gen-ai-{side}-messages.json").read_text())
        known = [
            each["properties"]["type"].get("const")
            for each in schema["$defs"].values()
            if "type" in each.get("properties", {})
        ]
        schema["$defs"]["GenericPart"]["properties"]["type"]["not"] = {"enum": known}
        validators[side] = jsonschema.Draft202012Validator(schema)
    return lambda side, value: validators[side].validate(value)


def test_exported_messages_follow_the_schemas(clinic, file, validate):
    for options in ([], ["--redact"]):
        redrive("export", clinic, "-o", file, "--content", *options)
        chats = [span["attributes"] for span in spans_in(file) if span["name"].startswith("chat")]
        assert len(chats) == 3
        for chat, side in ((chat, side) for chat in chats for side in ("input", "output")):
            validate(side, json.loads(chat[f"gen_ai.{side}.messages"]))


def test_the_messages_of_real_providers_follow_the_schemas(validate):
    seen = set()
    for path in (SHARED / "traffic").glob("*.json"):
        for exchange in json.loads(path.read_bytes())["exchanges"]:
            request, response = exchange["request"], exchange["response"]
            bodies = request["body"].encode(), response.get("body", "").encode()
            model = providers.describe("POST", request["url"], bodies[0], response["status"], bodies[1])
            validate("input", given := messages.inputs(model["messages"]))
            validate("output", messages.outputs(model["reply"], model["finish_reasons"], failed=False))
            seen |= {part["type"] for message in given for part in message["parts"]}
    assert seen >= {"text", "tool_call", "tool_call_response"}


CALL = {"type": "tool_call", "id": "1", "name": "f", "arguments": {"a": 1}}
RESPONSE = {"type": "tool_call_response", "id": "1", "response": "x"}
BLOB = {"type": "blob", "mime_type": "image/png", "modality": "image", "content": "AA=="}


@pytest.mark.parametrize(
    ("message", "part"),
    [
        ({"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": '{"a": 1}'}}]}, CALL),
        ({"content": [{"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}}]}, CALL),
        ({"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"a": 1}'}, CALL),
        ({"content": [{"functionCall": {"id": "1", "name": "f", "args": {"a": 1}}}]}, CALL),
        ({"role": "tool", "tool_call_id": "1", "content": "x"}, RESPONSE),
        ({"content": [{"type": "tool_result", "tool_use_id": "1", "content": "x"}]}, RESPONSE),
        ({"type": "function_call_output", "call_id": "1", "output": "x"}, RESPONSE),
        ({"content": [{"functionResponse": {"id": "1", "response": "x"}}]}, RESPONSE),
        ({"content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]}, BLOB),
        ({"content": [{"source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}]}, BLOB),
        ({"content": [{"type": "thinking", "thinking": "hm"}]}, {"type": "reasoning", "content": "hm"}),
    ],
)
def test_each_providers_parts_become_the_conventions(message, part):
    assert messages.inputs([message])[0]["parts"] == [part]


@pytest.fixture
def receiver():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            if self.path == "/v1/traces":
                server.batches.append(request.resource_spans[0].scope_spans[0].spans)
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.batches, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_receiver_gets_the_spans_that_the_file_has(clinic, file, receiver, monkeypatch):
    monkeypatch.setattr(otlp, "_BATCH_SPANS", 5)
    assert "12 spans" in redrive("export", clinic, "-o", file, "--otlp", receiver.url).text
    assert list(map(len, receiver.batches)) == [5, 5, 2]
    got = [
        (span.trace_id.hex(), span.span_id.hex(), span.name) for batch in receiver.batches for span in batch
    ]
    assert got == [(span["traceId"], span["spanId"], span["name"]) for span in spans_in(file)]


def test_a_failure_to_send_names_its_cause(clinic, receiver):
    said = redrive("export", clinic, "--otlp", f"{receiver.url}/wrong?token=private", expect=2).text
    assert "took no spans" in said and "404" in said and "private" not in said
    for url in ("localhost:4318", "http://", "http://host:port", ""):
        assert "takes the URL" in redrive("export", clinic, "--otlp", url, expect=2).text
    assert "Give -o FILE or --otlp" in redrive("export", clinic, expect=2).text
    assert "ends in .redrive" in redrive("export", clinic, "-o", "run.txt", expect=2).text


def test_without_the_sdk_the_extra_is_named(clinic, file, monkeypatch):
    monkeypatch.delattr(sys.modules["redrive._export"], "otlp")
    monkeypatch.delitem(sys.modules, "redrive._export.otlp")
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert "extra `otel`" in redrive("export", clinic, "-o", file, expect=2).text


@pytest.mark.skipif(not os.environ.get("REDRIVE_TEST_OTEL_TUI"), reason="REDRIVE_TEST_OTEL_TUI is not set")
@pytest.mark.parametrize("route", ["protobuf", "json"])
def test_the_collectors_own_receiver_accepts_them(route, clinic, file):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, unused = one.getsockname()[1], other.getsockname()[1]
    options = f"--host 127.0.0.1 --http {port} --grpc {unused} --disable-internal-metrics".split()
    terminal = {"env": {"TERM": "xterm"}, "dimensions": (50, 200), "encoding": "utf-8", "timeout": 60}
    with pexpect.spawn(os.environ["REDRIVE_TEST_OTEL_TUI"], options, **terminal) as viewer:
        viewer.expect("Traces")
        url = f"http://127.0.0.1:{port}"
        # The exporter waits for a receiver that is still starting.
        redrive("export", clinic, "--content", "-o", file, *(["--otlp", url] if route == "protobuf" else []))
        if route == "json":
            headers = {"Content-Type": "application/json"}
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False) as client:
                reply = client.post(f"{url}/v1/traces", content=file.read_bytes(), headers=headers)
            assert (reply.status_code, reply.json()) == (200, {"partialSuccess": {}})
        viewer.expect(r"invoke_agent.{1,20}clinic\.py")
