import base64
import gzip
import time

import httpx
import openai
import pytest

from support.provider import MockProvider

HI = [{"role": "user", "content": "hi"}]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}


@pytest.fixture
def server(monkeypatch):
    with MockProvider(latency=(0, 0.001)) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


def both_ways(api, final, **request):
    with api.stream(model="m", **request) as stream:
        return api.create(model="m", **request), getattr(stream, final)()


def test_the_openai_sdk_accepts_the_answers(server):
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in "ab"]
    with openai.OpenAI() as client:
        chat = client.chat.completions
        for reply in both_ways(chat, "get_final_completion", messages=HI, tools=tools):
            assert [call.function.name for call in reply.choices[0].message.tool_calls] == ["a", "b"]
            assert reply.usage.completion_tokens
        answered = [*HI, {"role": "tool", "tool_call_id": "c", "content": "ok"}]
        replies = both_ways(chat, "get_final_completion", messages=answered, tools=tools)
        texts = [reply.choices[0].message.content for reply in replies]
        texts += [
            reply.output_text for reply in both_ways(client.responses, "get_final_response", input="hi")
        ]
        assert all(texts) and len(set(texts)) == 4
        vectors = client.embeddings.create(model="m", input=["a", "b"]).data
        assert [len(vector.embedding) for vector in vectors] == [8, 8]
    assert server.env["OPENAI_API_KEY"] in server.requests[0].headers["authorization"]


def test_the_anthropic_sdk_accepts_the_answers(server):
    import anthropic

    request = {"max_tokens": 9, "tools": [{"name": name, "input_schema": SCHEMA} for name in "ab"]}
    with anthropic.Anthropic() as client:
        for reply in both_ways(client.messages, "get_final_message", messages=HI, **request):
            assert [(block.name, type(block.input["cents"])) for block in reply.content] == [
                ("a", int),
                ("b", int),
            ]
        answered = [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]}]
        plain, streamed = both_ways(client.messages, "get_final_message", messages=answered, **request)
    assert plain.content[0].text != streamed.content[0].text
    assert streamed.usage.output_tokens == len(streamed.content[0].text.split())


def test_the_other_routes_share_one_connection(server, http):
    flaky = [http.post("/v1/messages", json={"model": "flaky", "messages": HI}).status_code for _ in range(6)]
    assert flaky == [429, 429, 200] * 2
    assert len(http.get("/stream?chunks=3&gzip=1").text.splitlines()) == 3
    assert http.put("/echo?split=7", content=iter([b"a", b"b"])).json()["body"] == "ab"
    assert http.head("/echo").content == b""
    grant = http.post("/oauth/token?split=5").json()
    assert server.issued == [grant["access_token"], grant["refresh_token"], http.cookies["session"]]
    assert http.get("/redirect", follow_redirects=True).json()["path"].startswith("/echo")
    assert http.post("/pay").json() != http.post("/pay").json()
    assert [request.path for request in server.requests].count("/pay") == 2
    assert server.connections == 1


def test_a_cut_stream_breaks_after_its_chunks(http):
    lines = []
    with pytest.raises(httpx.RemoteProtocolError), http.stream("GET", "/stream?chunks=5&cut=2") as response:
        for line in response.iter_lines():
            lines.append(line)
    assert len(lines) == 2


def test_a_script_is_served_in_order_and_then_the_routes_are(server, http):
    packed = base64.b64encode(gzip.compress(b"second")).decode()
    first = {"status": 429, "headers": {"retry-after": "1"}, "body": "é" * 2000}
    second = {"status": 200, "headers": {"content-encoding": "gzip"}, "body_base64": packed}
    server.script([{"response": first}, {"response": second}], seed=1)
    one, two, three = (http.post("/anything") for _ in range(3))
    assert (one.status_code, one.headers["retry-after"], one.text) == (429, "1", first["body"])
    assert (two.text, three.status_code) == ("second", 404)


def test_shutdown_waits_for_no_request_and_says_nothing(capfd):
    started = time.monotonic()
    with MockProvider() as server, pytest.raises(httpx.ReadTimeout):
        httpx.get(f"{server.url}/slow?seconds=60", timeout=httpx.Timeout(10, read=0.1), trust_env=False)
    assert time.monotonic() - started < 20
    assert capfd.readouterr().err == ""
