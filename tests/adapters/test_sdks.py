"""The real openai and anthropic SDKs, against the mock provider."""

import json

import pytest

from support.local_model import python_with_model
from support.provider import MockProvider
from support.provider_runs import copy_agent, record, round_trip


def model_calls(project):
    return [event["model"] for event in project.events() if event.get("type") == "model"]


def test_every_way_of_calling_a_model(project):
    copy_agent(project, "sdks")
    assert len(round_trip(project).splitlines()) == 17
    events = project.events()
    assert "canary" not in json.dumps(events)
    models = [event["model"] for event in events if event.get("type") == "model"]
    assert len(models) == 17
    assert {model["requested_model"] for model in models} == {"small"}
    assert models[0]["served_model"] == "small-2026-01-01"
    assert models[0]["parameters"] == {"temperature": 0.5}
    assert models[0]["messages"] == [{"role": "user", "content": "Where is order 17?"}]
    assert sum(model["tool_calls"] == ["find"] for model in models) == 5
    run = json.loads(project.redrive("ls", "--json").stdout)
    assert (
        run["tokens"]
        == sum((each["input_tokens"] or 0) + (each["output_tokens"] or 0) for each in models)
        > 0
    )


def test_sub_agents_get_their_own_answers_recorded_warm_and_replayed_cold_or_the_other_way_round(project):
    """Two pairs of sub-agents send identical requests, and the server never repeats itself."""
    copy_agent(project, "team")
    cold, _ = record(project, "--id", "cold", "agent.py")
    project.write(
        "host.py",
        """
        import contextlib, io, json, os, redrive, agent
        runs = []
        with contextlib.redirect_stdout(io.StringIO()):
            for number in range(4):
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    run = redrive.record(agent.team, id=f"run{number}")
                assert redrive.replay(run).result == run.result
                runs.append([run.result, output.getvalue()])
        print(json.dumps(runs))
        os.environ.clear()
        redrive.replay("cold")
        redrive.replay("cold")
        """,
    )
    with MockProvider() as server:
        warm, replayed = project.python("host.py", env=server.env).stdout.split("\n", 1)
    assert replayed == cold.stdout * 2
    assert len(server.requests) == 4 * 8
    runs = json.loads(warm)
    assert len({order for order, _ in runs}) > 1
    assert project.redrive("replay", "run3").stdout == runs[3][1]


def test_retries_repeat_without_waiting_and_cannot_swallow_a_divergence(project):
    project.write(
        "agent.py",
        """
        import anthropic, openai, trio
        ask = {"model": "flaky", "max_tokens": 9, "messages": [{"role": "user", "content": "Say hi"}]}
        for _ in range(2):
            try:
                reply = anthropic.Anthropic().messages.with_raw_response.create(**ask)
                print(reply.retries_taken, reply.parse().id)
                break
            except BaseException:
                print("swallowed")
        async def main():
            reply = await openai.AsyncOpenAI().chat.completions.with_raw_response.create(**ask)
            print(reply.retries_taken, reply.parse().id)
        trio.run(main)
        """,
    )
    recorded, server = record(project, "agent.py")
    assert [line[0] for line in recorded.stdout.splitlines()] == ["2", "2"]
    assert len(server.requests) == 6
    assert sum(event["kind"] == "timer" for event in project.events()) == 4
    # With the real clock stopped, a replay that waited for its timers would never end.
    project.write(
        "frozen.py",
        """
        import redrive
        from redrive.scheduler import real
        real.monotonic = lambda: 0.0
        redrive.replay("last")
        """,
    )
    assert project.python("frozen.py", timeout=60).stdout == recorded.stdout
    project.edit("agent.py", "Say hi", "Say bye")
    report = project.redrive("replay", "last", expect=1)
    assert "body.messages[0].content" in report.stdout + report.stderr


@pytest.mark.timeout(900)
def test_sub_agents_on_a_real_model_replay_once_its_server_is_gone(project):
    copy_agent(project, "team")
    recorded = python_with_model(project, "-m", "redrive", "record", "agent.py")
    assert project.redrive("replay", "last").stdout == recorded.stdout
    models = model_calls(project)
    assert sorted(model["provider"] for model in models) == ["anthropic"] * 4 + ["openai"] * 4
    assert all(model["streamed"] and model["parameters"]["temperature"] == 1 for model in models)
    assert any(model["tool_calls"] for model in models)
