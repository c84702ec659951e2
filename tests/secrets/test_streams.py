"""A secret that comes or goes in pieces is in no log, and its agent replays all the same."""

import base64
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

import redrive
from support.leaks import leaks, places
from support.made_up_credentials import credentials

MADE_UP = {each.name: each for each in credentials(61)}
KEY, TOKEN, PEM = MADE_UP["OpenAI"].text[8:48], MADE_UP["GitHub"].text, MADE_UP["key in YAML"]
ENV = {"SHOP_KEY": KEY}
PASSWORD = "hunterwasp"
ENCODED = base64.b64encode(f"ann:{KEY} and more".encode()).decode()
TEXT = f"a {KEY} b\n{TOKEN}\nDB_PASSWORD={PASSWORD}\n{PEM.text}\n{ENCODED}\nis {KEY}\n"


def left(project, *secrets, size=8):
    """Every stretch of the secrets that is anywhere in the store, also with logged pieces joined."""
    stored = b"\0".join(data for _, data in places(project.store))
    stretches = {each[at : at + size] for each in secrets for at in range(len(each) - size + 1)}
    return sorted(each for each in stretches if each.encode() in stored)


def results(done):
    return [json.loads(line[2:]) for line in done.stdout.splitlines() if line.startswith("= ")]


@pytest.fixture
def project(project):
    return project.hurried()


def test_pipes_generators_and_prints(project):
    shutil.copy(Path(__file__).with_name("streamed_agent.py"), project.folder)
    project.write("text", TEXT)
    project.write("text.jsonl", "".join(json.dumps({"delta": each}) + "\n" for each in spelled(TEXT)))
    recorded = project.redrive("record", "streamed_agent.py", "text", env=ENV)
    assert results(recorded) == [TEXT] * 11 and "not fully" not in recorded.stderr
    assert left(project, KEY, TOKEN, PASSWORD, ENCODED[8:-12], *PEM.parts) == []
    first, *others = results(project.redrive("replay", "last", "--strict"))
    assert first.startswith("a __secret_SHOP_KEY__ b\n") and others == [first] * 10


@pytest.mark.parametrize(
    "reading",
    ["b''.join(iter(lambda: os.read(0, 6), b'')).decode()", "''.join(input() + '\\n' for _ in range(LINES))"],
)
def test_standard_input(project, reading):
    project.write("agent.py", f"import os\nLINES = {TEXT.count(chr(10))}\nprint({reading}, end='')")
    with project.write("typed", TEXT).open() as typed:
        assert project.redrive("record", "agent.py", env=ENV, stdin=typed).stdout == TEXT
    assert left(project, KEY, TOKEN, PASSWORD, *PEM.parts) == []
    assert project.redrive("replay", "last", "--strict").stdout.endswith("is __secret_SHOP_KEY__\n")


def test_other_text_for_a_child_is_a_divergence_though_a_secret_was_cut(project):
    project.write(
        "agent.py",
        """
        import os, subprocess
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as child:
            text = f"pay {os.environ['SHOP_KEY']} 500 cents"
            for at in range(0, len(text), 6):
                child.stdin.write(text[at : at + 6])
        """,
    )
    project.redrive("record", "agent.py", env=ENV)
    for old, new in [("500", "900"), ("900 cents", "500"), ("} 500", "} 500 cents more")]:
        project.edit("agent.py", old, new)
        assert "diverged" in project.redrive("replay", "last", expect=1).stderr


def test_a_key_in_the_source_is_sent_in_pieces_on_replay_too(project):
    project.write(
        "agent.py",
        f"""
        import subprocess
        key = "{TOKEN[:4]}" + "{TOKEN[4:]}"
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as child:
            for piece in key[:5], key[5:28], key[28:], "\\n":
                child.stdin.write(piece)
                print(piece, end="", flush=True)
        """,
    )
    project.redrive("record", "agent.py")
    assert project.redrive("replay", "last", "--strict").stdout == f"{TOKEN}\n"


def test_a_file_that_is_written_a_few_bytes_at_a_time(project):
    project.write(
        "agent.py",
        """
        import os
        text = f"a {os.environ['SHOP_KEY']} b".encode()
        for size in 1, 4, 9:
            with open(f"by {size}", "wb", buffering=0) as file:
                for at in range(0, len(text), size):
                    file.write(text[at : at + size])
        """,
    )
    project.redrive("record", "agent.py", env=ENV)
    assert (project.folder / "by 4").read_text() == f"a {KEY} b"
    assert left(project, KEY) == leaks(project.store, f"a {KEY[:2]}") == []
    project.redrive("replay", "last", "--strict")


def test_tasks_that_print_in_turns(project):
    project.write(
        "agent.py",
        """
        import asyncio, os
        KEY = os.environ["SHOP_KEY"]

        async def say(*pieces):
            for piece in pieces:
                print(piece, end="", flush=True)
                await asyncio.sleep(0.001)

        async def main():
            await asyncio.gather(say(KEY[:5], KEY[5:11], KEY[11:]), say(" one ", " two ", "\\n"))
            for piece in KEY[:5], KEY[5:11], KEY[11:], "\\n":
                await asyncio.create_task(say(piece))

        asyncio.run(main())
        """,
    )
    project.redrive("record", "agent.py", env=ENV)
    assert left(project, KEY, size=5) == []
    assert project.redrive("replay", "last", "--strict").stdout.endswith("\n__secret_SHOP_KEY__\n")


def events(*all):
    lines = (
        f"event: {each.get('type')}\n" * ("type" in each) + f"data: {json.dumps(each)}\n\n" for each in all
    )
    return {
        "response": {"status": 200, "headers": {"content-type": "text/event-stream"}, "body": "".join(lines)}
    }


def spelled(text):
    return re.findall("(?s).{1,3}", text)


ANSWER, ARGUMENTS = f"It is {KEY}.", json.dumps({"text": f'KEY="{KEY}"\n'})


def chat():
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "save", "arguments": ""}}
    deltas = [{"role": "assistant"}, *({"content": each} for each in spelled(ANSWER)), {"tool_calls": [call]}]
    deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": each}}]} for each in spelled(ARGUMENTS)]
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "gpt"}
    return events(*(head | {"choices": [{"index": 0, "delta": each}]} for each in deltas))


def responses():
    kinds = [("output_text", ANSWER), ("function_call_arguments", ARGUMENTS)]
    return events(
        *(
            {
                "type": f"response.{kind}.delta",
                "sequence_number": number,
                "output_index": index,
                "delta": each,
            }
            for index, (kind, text) in enumerate(kinds)
            for number, each in enumerate(spelled(text))
        )
    )


def messages():
    def block(index, start, type, field, text):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for each in spelled(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": type, field: each}}
        yield {"type": "content_block_stop", "index": index}

    message = {
        "id": "m",
        "role": "assistant",
        "content": [],
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    tool = {"type": "tool_use", "id": "t", "name": "save", "input": {}}
    return events(
        {"type": "message_start", "message": message},
        *block(0, {"type": "text", "text": ""}, "text_delta", "text", ANSWER),
        *block(1, tool, "input_json_delta", "partial_json", ARGUMENTS),
        {"type": "message_stop"},
    )


def test_a_model_that_repeats_a_key(project, server):
    project.write(
        "agent.py",
        """
        import json, anthropic, openai, redrive
        client, ASK = openai.OpenAI(), [{"role": "user", "content": "What is the key?"}]

        @redrive.tool
        def save(answer, text):
            pass

        stream = client.chat.completions.create(model="m", messages=ASK, stream=True)
        deltas = [each.choices[0].delta for each in stream]
        arguments = "".join(call.function.arguments for each in deltas for call in each.tool_calls or ())
        save("".join(each.content or "" for each in deltas), **json.loads(arguments))

        texts = ["", ""]
        for event in client.responses.create(model="m", input="?", stream=True):
            texts[event.output_index] += event.delta
        save(texts[0], **json.loads(texts[1]))

        with anthropic.Anthropic().messages.stream(model="m", max_tokens=9, messages=ASK) as stream:
            for text in stream.text_stream:
                print(text, end="", flush=True)
            answer, call = stream.get_final_message().content
        save(answer.text, **call.input)
        client.chat.completions.create(model="m", messages=[{"role": "assistant", "content": answer.text}])
        """,
    )
    server.script([chat(), responses(), messages()], seed=1)
    recorded = project.redrive("record", "agent.py", env=server.env | ENV)
    assert recorded.stdout == ANSWER and "not fully" not in recorded.stderr
    calls = redrive.load("last", store=project.store).calls()
    hidden = {"answer": "It is __secret_SHOP_KEY__.", "text": 'KEY="__secret_SHOP_KEY__"\n'}
    assert [each.args for each in calls if each.name == "save"] == [hidden] * 3
    stored = b"".join(data for _, data in places(project.store)).decode(errors="replace")
    assert KEY[:6] not in "".join(
        re.findall(r'"(?:content|arguments|delta|text|partial_json)": "(.*?)"', stored)
    )
    assert project.redrive("replay", "last", "--strict").stdout == hidden["answer"]


RELAYING = """
    import os, redrive

    @redrive.model("local")
    def ask():
        text = f"It is {os.environ['SHOP_KEY']}."
        for at in range(0, len(text), 4):
            yield text[at : at + 4]

    @redrive.tool
    def note(text):
        pass

    @redrive.tool
    def save(text):
        if os.path.exists("kill"):
            os.kill(os.getpid(), 9)
        with open("saved", "w") as file:
            file.write(text)
"""


def test_pieces_that_the_agent_passes_on_apart(project):
    project.write("tools.py", RELAYING)
    project.write(
        "agent.py",
        """
        import json, subprocess
        from tools import ask, note
        child = subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
        pieces = []
        for piece in ask():
            pieces.append(piece)
            if piece:
                note(piece)
                print("token:", repr(piece))
                child.stdin.write(piece)
                child.stdin.flush()
        child.communicate()
        print(pieces)
        for piece in filter(None, pieces):
            print(json.dumps({"delta": piece}))
        """,
    )
    # More pieces than its placeholder has characters, so that some are empty on replay.
    key = MADE_UP["OpenAI"].text
    project.redrive("record", "agent.py", env={"SHOP_KEY": key})
    assert leaks(project.store, *(key[at : at + 4] for at in range(10, len(key) - 4, 4))) == []
    project.redrive("replay", "last", "--strict")


def test_a_kill_strands_nothing_and_resume_has_the_secret_back(project):
    project.write("tools.py", RELAYING)
    project.write("agent.py", "from tools import ask, save\nsave(''.join(ask()))")
    kill = project.write("kill", "")
    project.redrive("record", "agent.py", env=ENV, expect=-signal.SIGKILL)
    assert leaks(project.store, f"s {KEY[:2]}", KEY[2:6]) == []
    kill.unlink()
    [call] = (each["seq"] for each in project.events() if each.get("name") == "save")
    project.redrive("resume", "last", "--resolve", f"{call}=retry", env=ENV)
    assert (project.folder / "saved").read_text() == f"It is {KEY}."


def served(shape):
    for piece in spelled(f"It is {os.environ['SHOP_KEY']}, I think."):
        yield SHAPES[shape](piece)


SHAPES = {
    "text": str,
    "bytes": str.encode,
    "dict": lambda text: {"type": "token", "delta": text},
    "event": lambda text: f"data: {json.dumps({'t': text})}\n\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_what_a_served_agent_yields(project, monkeypatch, shape):
    monkeypatch.setenv("SHOP_KEY", KEY)
    with redrive.start(served, shape, store=project.store) as run:
        assert list(run.output()) == list(map(SHAPES[shape], spelled(f"It is {KEY}, I think.")))
    logged = redrive.load(run.id, store=project.store).yielded
    assert text_in(logged) == "It is __secret_SHOP_KEY__, I think."
    assert text_in(redrive.replay(run, in_process=True, strict=True).yielded) == text_in(logged)


def text_in(items):
    def delta(item):
        if isinstance(item, dict):
            return item["delta"]
        item = item.decode() if isinstance(item, bytes) else item
        return json.loads(item[6:])["t"] if item.startswith("data: ") else item

    return "".join(map(delta, items))
