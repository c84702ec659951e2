"""Reruns and forks: where each answer comes from, and that the world hears only what the user allows."""

import json

import pytest

from support import shop


def calls(project, run="last"):
    return [each for each in project.events(run) if each["kind"] == "call"]


def labels(project, run="last"):
    return [(each["name"].rpartition("/")[2], each["label"]) for each in calls(project, run)]


def seq_of(project, name):
    return next(each["seq"] for each in calls(project, "good") if name in each["name"])


def test_a_rerun_asks_live_models_with_todays_prompt_and_replays(recorded, model):
    recorded.edit("agent.py", "Look the order up", "Find the order")
    with shop.Model() as todays:
        done = recorded.redrive("rerun", "good", "--id", "new", env=todays.env)
    assert "3 recorded, 3 live" in done.stderr and done.stdout.startswith("refunded 500\n")
    assert (model.requests, todays.keys) == ([], {f"Bearer {shop.KEY}"})
    then = calls(recorded, "good")[0]["model"]["messages"][0]["content"].partition("\n")[0]
    assert todays.requests[0]["messages"][0]["content"].startswith(f"{then}\nFind the order")
    assert recorded.events("new")[0]["parent"]["run"] == "good"
    assert recorded.redrive("replay", "new", "--strict").stdout == done.stdout


def test_recorded_models_need_no_server_and_give_the_same_events(recorded, model):
    recorded.redrive("rerun", "good", "--models", "recorded", "--id", "new")
    recorded.redrive("diff", "good", "new", "--level", "exact")
    recorded.edit("agent.py", "Look the order up", "Find the order")
    said = recorded.redrive("rerun", "good", "--models", "recorded", expect=1, env=model.env).stderr
    assert "Unanswered" in said and model.requests == []


def test_a_model_and_its_parameters_are_changed_on_the_wire_only(recorded, model):
    changes = "--model", "mini-2026-01=maxi", "--param", "temperature=0", "--param", "stop=END"
    recorded.redrive("rerun", "good", *changes, env=model.env)
    assert {(each["model"], each["temperature"], each["stop"]) for each in model.requests} == {
        ("maxi", 0, "END")
    }
    assert calls(recorded)[0]["model"]["requested_model"] == "maxi"
    recorded.redrive("replay", "last")
    said = recorded.redrive("rerun", "good", "--model", "other=maxi", expect=2, env=model.env).stderr
    assert "matches nothing in run good. It asks for mini" in said and len(model.requests) == 3


def test_another_write_is_attempted_and_never_made(recorded, model):
    recorded.edit("agent.py", "100 percent", "50 percent")
    said = recorded.redrive("rerun", "good", "--live", "*", expect=1, env=model.env).stderr
    assert '"cents": 250' in said and labels(recorded)[-1] == ("refund", "unanswered")
    ledger = recorded.folder / "ledger"
    assert sorted(ledger.read_text().splitlines()) == ["price A-17", "status A-17"]
    ledger.write_text("")
    recorded.redrive("replay", "last")
    [_, listed] = map(json.loads, recorded.redrive("ls", "--json").stdout.splitlines())
    assert (listed["outcome"], listed["in_doubt"]) == ("unanswered", 0)
    recorded.redrive("rerun", "good", "--ignore", "refund.cents", env=model.env)


def test_a_write_is_live_only_by_its_own_option(recorded, model):
    assert "takes --live-write" in recorded.redrive("rerun", "good", "--live", "refund", expect=2).stderr
    after = seq_of(recorded, "refund") + 1
    recorded.redrive("fork", "good", "--at", after, "--live-write", "refund", env=model.env)
    ledger = recorded.folder / "ledger"
    assert ledger.read_text() == ""
    recorded.redrive("rerun", "good", "--live-write", "refund", env=model.env)
    assert ledger.read_text() == "refund A-17 500\n"
    ledger.write_text("")


def test_a_write_answers_once(recorded, model):
    recorded.edit("agent.py", "    return reply[", "    refund(order, 500)\n    return reply[")
    recorded.redrive("rerun", "good", expect=1, env=model.env)
    assert [label for name, label in labels(recorded) if name == "refund"] == ["recorded", "unanswered"]


def test_a_read_after_a_faked_write_sees_it(recorded, model):
    recorded.edit("agent.py", "100 percent", "50 percent")
    recorded.edit("agent.py", 'return reply["content"]', "return status(order)")
    recorded.write("fakes.py", "paid = []\ndef refund(cents): paid.append(cents)\ndef status(): return paid")
    done = recorded.redrive("rerun", "good", "--fakes", "fakes", env=model.env)
    assert done.stdout == "[250]\n" == recorded.redrive("replay", "last").stdout
    assert [label for name, label in labels(recorded) if name == "status"] == ["recorded", "faked"]


def test_a_fork_replays_up_to_its_point_and_edits_a_result(recorded, model):
    seq = seq_of(recorded, "price")
    (recorded.folder / "prïce 1.json").write_bytes("900\r\n".encode("utf-16"))
    recorded.write("fakes.py", "def refund(cents): return cents")
    edit = "--set", f"{seq}=prïce 1.json", "--fakes", "fakes"
    recorded.redrive("fork", "good", "--at", seq + 5, *edit, env=model.env)
    made = labels(recorded)
    assert made[0] == ("completions", "recorded") and ("price", "edited") in made
    assert made[-3:] == [("completions", "live"), ("refund", "faked"), ("completions", "live")]
    assert calls(recorded)[-2]["args"]["cents"] == 900
    recorded.redrive("replay", "last")


def test_a_divergence_leads_to_a_fork_and_an_earlier_one_stops_it(recorded, model):
    recorded.edit("agent.py", 'def refund(order, cents, note="")', 'def refund(order, cents, note="sorry")')
    seq = seq_of(recorded, "refund")
    assert f"redrive fork good --at {seq}" in recorded.redrive("replay", "good", expect=1).stderr
    said = recorded.redrive("fork", "good", "--at", seq + 1, expect=1, env=model.env).stderr
    assert 'note: recorded "", now "sorry"' in said and model.requests == []
    recorded.redrive("fork", "good", "--at", seq, "--ignore", "note", env=model.env)
    assert len(model.requests) == 1 and len(recorded.redrive("ls", "--json").stdout.splitlines()) == 2


def test_no_placeholder_is_sent(recorded, model):
    env = {"OPENAI_BASE_URL": model.env["OPENAI_BASE_URL"]}
    said = recorded.redrive("fork", "good", "--at", seq_of(recorded, "refund"), expect=2, env=env).stderr
    assert "environment variable OPENAI_API_KEY" in said and model.requests == []
    assert "throwaway" not in said


def test_a_prompt_file_is_todays_and_a_file_that_the_run_wrote_is_not(project):
    project.write(
        "agent.py", "print(open('prompt').read(), open('notes').read())\nopen('notes', 'a').write('!')"
    )
    files = [project.write(name, "old") for name in ("prompt", "notes")]
    project.redrive("record", "--id", "good", "agent.py")
    for file in files:
        file.write_text("new")
    done = project.redrive("rerun", "good")
    assert done.stdout == "new old\n" and "Changed since the recording: prompt\n" in done.stderr
    assert project.redrive("rerun", "good", "--files", "recorded").stdout == "old old\n"
    assert files[1].read_text() == "new"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("{", "is not JSON"), ('{"tool_calls": [{}]}', "its reply must be"), (None, "cannot be read")],
)
def test_a_bad_edit_is_named(recorded, content, complaint):
    if content:
        recorded.write("reply.json", content)
    edit = f"{seq_of(recorded, 'completions')}=reply.json"
    assert complaint in recorded.redrive("fork", "good", "--at", 1, "--set", edit, expect=2).stderr


THREE_AT_ONCE = """
import trio, redrive

@redrive.tool(effect="read")
async def stock(): await trio.sleep(0.05)

@redrive.tool(effect="read")
async def price(): await trio.sleep(0.05)

async def main():
    async with trio.open_nursery() as nursery:
        for tool in [stock, price, stock]:
            nursery.start_soon(tool)

trio.run(main)
"""


def test_a_fork_names_the_first_call_that_is_missing(project):
    project.write("agent.py", THREE_AT_ONCE)
    project.redrive("record", "agent.py")
    calls = [event["seq"] for event in project.events() if event["kind"] == "call"]
    project.edit("agent.py", "[stock, price, stock]", "[stock]")
    said = project.redrive("fork", "last", "--at", calls[-1] + 1, expect=1).stderr
    assert f"diverged at event {calls[1]}," in said and "price is missing" in said
