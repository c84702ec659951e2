import base64
import gzip
import json
import random
from pathlib import Path

import pytest

from redrive.adapters.providers import change_request, describe, is_model_call, runs_remote_tools
from redrive.engine.events.effects import effect_at_provider

TRAFFIC = Path(__file__).resolve().parents[2].parent / "shared" / "traffic"
KEYS = {
    *("provider", "operation", "requested_model", "served_model", "input_tokens", "output_tokens"),
    *("tool_calls", "finish_reasons", "streamed", "parameters", "messages", "tools", "reply"),
}
HOST = "http://127.0.0.1:8000"
HI = [{"role": "user", "content": "hi"}]
PARTS = [{"role": "user", "parts": [{"text": "hi"}]}]
CHAT = {"model": "m", "messages": HI}
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers"


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def stream(*events):
    return b"".join(b"data: " + encode(event) + b"\n\n" for event in events)


def decoded(url, request, response=b"", status=200):
    return describe("POST", url if "://" in url else HOST + url, encode(request), status, encode(response))


def pick(model, *keys):
    return tuple(model[key] for key in keys)


def recorded():
    found = [
        pytest.param(exchange, id=f"{path.stem}-{number}")
        for path in sorted(TRAFFIC.glob("*.json"))
        for number, exchange in enumerate(json.loads(path.read_bytes())["exchanges"])
    ]
    return found or [pytest.param(None, marks=pytest.mark.skip(reason=f"no recorded traffic in {TRAFFIC}"))]


def bodies(exchange):
    response = exchange["response"]
    if "body_base64" in response:
        return exchange["request"]["body"].encode(), gzip.decompress(
            base64.b64decode(response["body_base64"])
        )
    return exchange["request"]["body"].encode(), response["body"].encode()


@pytest.mark.parametrize("exchange", recorded())
def test_real_traffic_decodes_as_expected(exchange):
    method, url = pick(exchange["request"], "method", "url")
    status = exchange["response"]["status"]
    request, response = bodies(exchange)
    model = describe(method, url, request, status, response)
    assert is_model_call(method, url, request)
    assert not runs_remote_tools(request)
    assert set(model) == KEYS
    assert {key: model[key] for key in exchange["expect"]} == exchange["expect"]
    assert model["messages"]
    assert all(isinstance(call["arguments"], dict) for call in model["reply"]["tool_calls"])
    if status == 200 and model["operation"] != "embeddings":
        assert model["reply"]["text"] or model["reply"]["tool_calls"]


@pytest.mark.parametrize(
    ("url", "body", "expected"),
    [
        (f"{HOST}/team/a/v1/chat/completions/?x=1", CHAT, ("openai", "chat", "m")),
        (f"{HOST}/chat/completions", {"messages": HI}, ("openai", "chat", None)),
        (f"{HOST}/v1/completions", {"model": "m", "prompt": "a"}, ("openai", "text_completion", "m")),
        (f"{HOST}/v1/responses", {"prompt": {"id": "pmpt_1"}}, ("openai", "chat", None)),
        (f"{HOST}/v1/messages", CHAT, ("anthropic", "chat", "m")),
        ("https://api.groq.com/openai/v1/chat/completions", CHAT, ("groq", "chat", "m")),
        ("https://notopenrouter.ai/v1/chat/completions", CHAT, ("openai", "chat", "m")),
        (
            "https://a.openai.azure.com/openai/deployments/d/embeddings?api-version=1",
            {"input": "a"},
            ("azure.ai.openai", "embeddings", "d"),
        ),
        (
            f"{HOST}/v1/models/g%3AgenerateContent",
            {"contents": PARTS},
            ("gcp.gemini", "generate_content", "g"),
        ),
        (f"{HOST}/v1/models/e:embedContent", {"content": PARTS[0]}, ("gcp.gemini", "embeddings", "e")),
        (
            f"{VERTEX}/google/models/text-embedding-005:predict",
            {"instances": [{"content": "a"}]},
            ("gcp.vertex_ai", "embeddings", "text-embedding-005"),
        ),
        (
            f"{VERTEX}/anthropic/models/c@1:streamRawPredict",
            {"anthropic_version": "v", "messages": HI},
            ("gcp.vertex_ai", "chat", "c@1"),
        ),
    ],
)
def test_model_calls_are_recognised(url, body, expected):
    assert is_model_call("POST", url, encode(body))
    assert pick(decoded(url, body), "provider", "operation", "requested_model") == expected
    assert not is_model_call("PUT", url, encode(body))
    assert not is_model_call("POST", url, b"\xff{")


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://shop.example/messages", {"to": "ann", "text": "shipped"}),
        ("https://shop.example/v1/messages", {"model": "bike", "messages": [{"text": "shipped"}]}),
        ("https://shop.example/v1/messages", {"messages": HI}),
        ("https://shop.example/v1/messages", b"to=ann"),
        ("https://shop.example/responses", {"survey": 3, "input": "good"}),
        ("https://shop.example/responses", {"model": "bike", "rating": 5}),
        ("https://shop.example/responses", {"prompt": {"id": "q1"}, "input": "good"}),
        ("https://shop.example/lessons/3/completions", {"prompt": "done?"}),
        ("https://shop.example/embeddings", {"id": 1, "input": [0.5]}),
        ("https://api.openai.com/v1/threads/x/messages", HI[0]),
        ("https://api.openai.com/v1/responses/resp_1/cancel", {"model": "m", "input": "a"}),
        ("https://api.anthropic.com/v1/messages/batches", CHAT),
        (f"{VERTEX}/google/models/imagen:predict", {"instances": []}),
        ("http://[broken/v1/chat/completions", CHAT),
    ],
)
def test_lookalikes_are_no_model_calls(url, body):
    assert not is_model_call("POST", url, encode(body))
    assert decoded(url, body) is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"tools": [{"type": "mcp", "server_url": "https://shop.example"}]}, True),
        ({"tools": [{"type": "mcp", "connector_id": "connector_gmail"}]}, True),
        ({"mcp_servers": [{"type": "url", "name": "shop"}]}, True),
        ({"tools": [{"mcpServers": [{"name": "shop"}]}]}, True),
        ({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, True),
        ({"input": [{"type": "mcp_approval_response", "approve": True}]}, True),
        ({"tools": [{"type": "shell", "environment": {"network_policy": {"type": "allowlist"}}}]}, True),
        ({"tools": [{"type": "shell", "environment": {"network_policy": {"type": "disabled"}}}]}, False),
        ({"tools": [{"type": "function", "name": "mcp"}, {"type": "web_search"}], "mcp_servers": []}, False),
        ({"messages": [{"role": "user", "content": "mcp_servers"}]}, False),
        (b"", False),
    ],
)
def test_remote_tools(body, expected):
    assert runs_remote_tools(encode(body)) is expected
    assert bool(effect_at_provider(f"{HOST}/v1/responses", encode(body))) is expected


AUTOMATIC = {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]}


@pytest.mark.parametrize(
    ("body", "is_write"),
    [
        ({"conversation": "conv_1"}, True),
        ({"conversation": {"id": "conv_1"}}, True),
        ({"conversation_id": "1"}, True),
        ({"agent_reference": {"name": "refunds"}}, True),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, True),
        ({"prompt": {"id": "pmpt_1"}}, True),
        ({"container": "container_1"}, True),
        ({"container": {"id": "container_1", "skills": []}}, True),
        ({"tools": [{"type": "code_interpreter", "container": "cntr_1"}]}, True),
        (
            {
                "tools": [
                    {"type": "shell", "environment": {"type": "container_reference", "container_id": "c"}}
                ]
            },
            True,
        ),
        (AUTOMATIC | {"previous_response_id": "resp_1"}, True),
        (AUTOMATIC | {"input": [{"type": "code_interpreter_call", "container_id": "cntr_1"}]}, True),
        ({"tools": [{"type": "function"}, {"type": "memory_search"}]}, True),
        (AUTOMATIC, False),
        ({"conversation": None, "previous_response_id": "resp_1", "store": True, "background": True}, False),
        ({"thread": {"type": "create"}, "container": {"skills": [{"skill_id": "pdf"}]}}, False),
        ({"prompt": {"id": "pmpt_1"}, "tools": []}, False),
        (
            {"previous_response_id": "r", "tools": [{"type": "shell", "environment": {"type": "local"}}]},
            False,
        ),
        ({"tools": [{"name": "find"}, {"type": "code_execution_20250825"}, {"googleSearch": {}}]}, False),
        ({"tools": [{"type": "web_search_preview_2025_03_11"}, {"type": "computer_use_preview"}]}, False),
        ({"metadata": {"conversation": "1"}, "cachedContent": "cachedContents/1"}, False),
    ],
)
def test_what_changes_state_at_the_provider(body, is_write):
    assert bool(effect_at_provider(f"{HOST}/v1/responses", encode(body))) is is_write
    assert effect_at_provider(f"{HOST}/v1/conversations/c1/messages", encode(body))


def delta(index=0, finish=None, **said):
    return {"model": "m-1", "choices": [{"index": index, "delta": said, "finish_reason": finish}]}


def call_delta(index, arguments, id=None, name=None):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


TOOL = {"name": "find"}
SYSTEM = {"role": "system", "content": "be brief"}
# The same turn in each format: path, request, streamed response.
TURNS = {
    "chat": (
        "/v1/chat/completions",
        {"model": "m", "messages": [SYSTEM, *HI], "tools": [TOOL], "temperature": 0.5},
        stream(
            delta(content="a\u2028"),
            delta(content="é"),
            call_delta(0, '{"q"', "c1", "find"),
            call_delta(0, ": 1}"),
            delta(finish="done"),
            {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
            b"[DONE]",
        ),
    ),
    "responses": (
        "/v1/responses",
        {"model": "m", "instructions": "be brief", "input": "hi", "tools": [TOOL], "temperature": 0.5},
        stream(
            {"type": "response.created", "response": {"model": "m-1", "output": [], "usage": None}},
            {"type": "response.output_text.delta", "output_index": 0, "delta": "a\u2028"},
            {"type": "response.output_text.delta", "output_index": 0, "delta": "é"},
            {
                "type": "response.output_item.added",
                "output_index": 1,
                "item": {"type": "function_call", "id": "fc", "call_id": "c1", "name": "find"},
            },
            {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": '{"q": 1}'},
            {"type": "response.completed", "response": {"usage": {"input_tokens": 7, "output_tokens": 3}}},
        ),
    ),
    "anthropic": (
        "/v1/messages",
        {**CHAT, "system": "be brief", "tools": [TOOL], "temperature": 0.5},
        stream(
            {"message": {"model": "m-1", "usage": {"input_tokens": 2, "cache_read_input_tokens": 5}}},
            {"index": 0, "delta": {"type": "thinking_delta", "thinking": "hm"}},
            {"index": 1, "content_block": {"type": "text", "text": "a\u2028"}},
            {"index": 1, "delta": {"type": "text_delta", "text": "é"}},
            {"index": 2, "content_block": {"type": "tool_use", "id": "c1", "name": "find", "input": {}}},
            {"index": 2, "delta": {"type": "input_json_delta", "partial_json": '{"q": 1}'}},
            {"delta": {"stop_reason": "done"}, "usage": {"input_tokens": None, "output_tokens": 3}},
        ),
    ),
    "gemini": (
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        {
            "contents": [{"parts": "hi"}],
            "system_instruction": {"role": "user", "parts": "be brief"},
            "tools": [TOOL],
            "generationConfig": {"temperature": 0.5},
        },
        stream(
            {"candidates": [{"content": {"parts": [{"text": "hm", "thought": True}, {"text": "a\u2028é"}]}}]},
            {
                "modelVersion": "m-1",
                "candidates": [
                    {
                        "content": {
                            "parts": [{"functionCall": {"id": "c1", "name": "find", "args": {"q": 1}}}]
                        },
                        "finishReason": "done",
                    }
                ],
                "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 1, "thoughtsTokenCount": 2},
            },
        ),
    ),
}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("name", TURNS)
def test_every_format_gives_the_same_turn(name, newline):
    path, request, response = TURNS[name]
    model = decoded(path, request, (b": waiting\n\n" + response).replace(b"\n", newline))
    del model["provider"], model["operation"]
    assert model == {
        "requested_model": "m",
        "served_model": "m-1",
        "input_tokens": 7,
        "output_tokens": 3,
        "tool_calls": ["find"],
        "finish_reasons": None if name == "responses" else ["done"],
        "streamed": True,
        "parameters": {"temperature": 0.5},
        "messages": [SYSTEM, *HI],
        "tools": [TOOL],
        "reply": {"text": "a\u2028é", "tool_calls": [{"id": "c1", "name": "find", "arguments": {"q": 1}}]},
    }


def test_interleaved_choices_and_calls_are_kept_apart():
    response = stream(
        delta(1, "length", content="other"),
        call_delta(1, "[", "b", "second"),
        call_delta(0, "[1]", "a", "first"),
        call_delta(1, "2]", "b", "second"),
        call_delta(1, '{"cut', "c", "third"),
        delta(0, "stop", content="mine"),
    )
    model = decoded("/v1/chat/completions", CHAT, response)
    assert model["finish_reasons"] == ["stop", "length"]
    assert model["reply"]["text"] == "mine"
    calls = [pick(call, "name", "arguments") for call in model["reply"]["tool_calls"]]
    assert calls == [("first", [1]), ("second", [2]), ("third", '{"cut')]


def test_responses_items_keep_their_keys_and_gain_a_role():
    call = {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "x" * 100_000}
    assert decoded("/v1/responses", {"model": "m", "input": [call, output]})["messages"] == [
        {"role": "assistant", "content": None, **call},
        {"role": "tool", "content": None, **output},
    ]


def test_batches_give_one_message_an_input():
    def contents(path, **request):
        return [message["content"] for message in decoded(path, {"model": "m", **request})["messages"]]

    assert contents("/v1/embeddings", input=["a", "b"]) == ["a", "b"]
    assert contents("/v1/completions", prompt=[1, 2]) == [[1, 2]]
    assert contents("/models/m:batchEmbedContents", requests=[{"content": PARTS[0]}]) == [[{"text": "hi"}]]


def test_legacy_completion():
    response = {"choices": [{"text": "b", "finish_reason": "length"}]}
    model = decoded("/v1/completions", {"model": "m", "prompt": "a", "n": 1}, response)
    assert (model["reply"]["text"], model["finish_reasons"], model["parameters"]) == (
        "b",
        ["length"],
        {"n": 1},
    )


def test_gemini_streams_an_array_without_sse():
    response = encode(
        [{"candidates": [{"content": {"parts": [{"text": word}]}}]} for word in ("a", "b", "c")]
    )
    model = decoded("/models/m:streamGenerateContent", {"contents": PARTS}, response[:-12])
    assert (model["reply"]["text"], model["streamed"]) == ("ab", True)


def test_a_cut_body_gives_only_whole_values():
    response = b'{"model": "m-1", "usage": {"prompt_tokens": 70, "completion_tokens": 12'
    model = decoded("/v1/chat/completions", b'{"model": "m", "messages": [{"ro', response)
    assert pick(model, "requested_model", "served_model") == ("m", "m-1")
    assert pick(model, "input_tokens", "output_tokens") == (70, None)


@pytest.mark.parametrize(
    ("status", "response", "streamed"),
    [(None, b"", False), (200, b"", True), (502, b"<html>", False), (400, {"model": "unknown"}, False)],
)
def test_no_answer_still_describes_the_request(status, response, streamed):
    model = decoded("/v1/chat/completions", {**CHAT, "stream": True}, response, status)
    assert pick(model, "messages", "served_model", "finish_reasons", "streamed") == (HI, None, None, streamed)


def check_shape(model):
    assert set(model) == KEYS
    assert json.loads(json.dumps(model, allow_nan=False)) == model
    assert all(type(model[key]) in (int, type(None)) for key in ("input_tokens", "output_tokens"))
    assert all(isinstance(name, str) for name in model["tool_calls"] + (model["finish_reasons"] or []))
    assert all({"role", "content"} <= set(message) for message in model["messages"])


@pytest.mark.parametrize(
    "body", [b"[" * 100_000, b"9" * 5000, b'{"a": NaN, "b": 1e999', b'"\\' * 50_000], ids=len
)
def test_bodies_that_upset_json_parsers(body):
    check_shape(decoded("/v1/chat/completions", body, body))


@pytest.mark.parametrize("name", TURNS)
def test_a_stream_cut_at_any_byte_gives_the_start_of_the_text(name):
    path, request, response = TURNS[name]
    for end in range(len(response)):
        model = decoded(path, {**request, "stream": True}, response[:end])
        check_shape(model)
        assert model["streamed"]
        assert "a\u2028é".startswith(model["reply"]["text"])


def retype(value, rng):
    if rng.random() < 0.08:
        return rng.choice([None, True, -1, 2.5, float("nan"), "x", [], [[]], [None, 1], {}, {"type": {}}])
    if isinstance(value, dict):
        return {key: retype(item, rng) for key, item in value.items()}
    return [retype(item, rng) for item in value] if isinstance(value, list) else value


def damage(body, rng):
    if rng.random() < 0.3:
        cut = rng.randrange(len(body))
        return body[:cut] + rng.choice([b"", rng.randbytes(3) + body[cut:]])
    if body.startswith(b"{"):
        return encode(retype(json.loads(body), rng))
    lines = [line.removeprefix(b"data: ") for line in body.splitlines() if line.startswith(b"data: {")]
    return stream(*(retype(json.loads(line), rng) for line in lines))


def fuzz(url, request, response, rounds):
    for seed in range(rounds):
        rng = random.Random(seed)
        print("seed", seed)
        check_shape(decoded(url, request, damage(response, rng)))
        damaged = damage(request, rng)
        model = decoded(url, damaged, response)
        assert isinstance(runs_remote_tools(damaged.replace(b"{", b'{"mcp": 0,', 1)), bool)
        assert isinstance(effect_at_provider(url, damaged), str | None)
        if is_model_call("POST", url, damaged) or model is not None:
            check_shape(model)


@pytest.mark.parametrize("name", TURNS)
def test_damaged_turns_never_raise(name):
    path, request, response = TURNS[name]
    fuzz(HOST + path, encode(request), response, rounds=200)


@pytest.mark.parametrize("exchange", recorded())
def test_damaged_real_traffic_never_raises(exchange):
    fuzz(exchange["request"]["url"], *bodies(exchange), rounds=15)


@pytest.mark.parametrize(
    ("old", "url"),
    [
        ("chat", "https://a.openai.azure.com/openai/deployments/{}/chat/completions?api-version=1"),
        ("embedding", "https://a.openai.azure.com/openai/deployments/{}/embeddings"),
        ("gemini", "http://gemini:8000/v1beta/models/{}:generateContent?next=/gemini"),
        ("llama:8b", HOST + "/v1beta/models/{}:generateContent"),
        ("claude@2026", VERTEX + "/anthropic/models/{}:rawPredict"),
    ],
)
def test_a_model_is_swapped_only_where_the_url_names_it(old, url):
    assert change_request(url.format(old), b"{}", {old: "new"}, {}) == (url.format("new"), b"{}")
