"""`diff`, `eval` and `models`."""

import json
import re
import signal
import time
from xml.etree import ElementTree

import pytest

from redrive._evals.evaluation import rate_of, verdict_of
from redrive._evals.trial import Trial
from support import shop


def verdicts(project, *options):
    levels = ("exact", "decision", "outcome")
    return [
        project.redrive("diff", "good", "last", "--level", each, *options, expect=None).returncode
        for each in levels
    ]


def test_a_rewording_differs_only_exactly(recorded, model):
    recorded.edit("agent.py", "Look the order up", "Find the order")
    recorded.redrive("rerun", "good", env=model.env)
    assert verdicts(recorded) == [1, 0, 0]
    said = recorded.redrive("diff", "good", "last", "--level", "exact", expect=1).stdout
    assert "-system: Look the order up" in said and "+system: Find the order" in said
    assert "Tokens in: 140 → 140" in said


def test_another_decision_is_shown_beside_the_first(recorded, model):
    recorded.edit("agent.py", "100 percent", "50 percent")
    recorded.write("mine.py", "def refund(): pass\ndef refunded(run): return bool(run.calls('refund'))")
    recorded.redrive("rerun", "good", "--fakes", "mine", env=model.env)
    assert verdicts(recorded) == [1, 1, 1] and verdicts(recorded, "--ignore", "cents") == [1, 0, 0]
    said = recorded.redrive("diff", "good", "last", expect=1).stdout
    assert re.search(r"cents=500.* │ refund.*cents=250", said) and "cents: 500 → 250" in said
    recorded.redrive("diff", "good", "last", "--level", "outcome", "--check", "mine:refunded")


LEVELS = """
import sys, time
import trio
import redrive

@redrive.model("stand-in")
async def think(seconds):
    await trio.sleep(seconds)

@redrive.tool
async def act(name):
    pass

async def desk(seconds, turns):
    for turn in turns:
        await think(seconds)
        for name in turn:
            await act(name)

async def agent(desks, result=None):
    async with trio.open_nursery() as nursery:
        for each in desks:
            nursery.start_soon(desk, *each)
    return result

def same(a, b, level):
    return redrive.compare(redrive.record(agent, *a), redrive.record(agent, *b), level=level).same

usual = [(0, ["ab", "c"]), (0.02, ["x", "y"])]
assert same([usual], [[(0.02, ["ba", "", "c"]), (0, ["x", "y"])]], "decision")
assert not same([usual], [[(0, ["ac", "b"]), usual[1]]], "decision")
assert same([usual], [[(0, ["ac", "b"]), usual[1]]], "outcome")
assert not same([usual], [[(0, ["ab", "cc"]), usual[1]]], "outcome")
assert same([[], "It is on its way."], [[], "We have sent it today."], "outcome")
assert not same([[], "approved"], [[], "denied"], "outcome")
assert not same([[], {"cents": 5}], [[], {"cents": 6}], "outcome")
"""


def test_what_each_level_passes_over(project):
    project.python(project.write("levels.py", LEVELS))


@pytest.fixture
def evaluate(recorded, model):
    (recorded.folder / "golden").mkdir()
    recorded.redrive("export", "good", "-o", "golden/good.redrive")

    def evaluate(*options, expect):
        return json.loads(
            recorded.redrive("eval", "golden", "--json", *options, expect=expect, env=model.env).stdout
        )

    return evaluate


def test_a_regression_in_a_prompt_is_caught_and_can_be_accepted(recorded, evaluate):
    [case] = evaluate(expect=0)["cases"]
    recorded.redrive("replay", case["trials"][0]["run"], "--as-recorded")
    recorded.edit("agent.py", "then refund", "never refund")
    [case] = evaluate("--junit", "report.xml", expect=1)["cases"]
    assert case["verdict"] == "differs" and "+system: Look the order up, never" in case["why"]
    assert "cents=500" in ElementTree.parse(recorded.folder / "report.xml").find("testcase/failure").text
    assert evaluate("--accept", expect=0)["accepted"] == ["golden/good.redrive"]
    assert evaluate(expect=0)["totals"]["same"] == 1


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [('note=""', 'note="x"', "unanswered"), ('return reply["content"]', 'return reply["text"]', "differs")],
)
def test_a_regression_in_the_code_is_caught(recorded, evaluate, old, new, verdict):
    recorded.edit("agent.py", old, new)
    report = evaluate("--accept", expect=1)
    assert (report["cases"][0]["verdict"], report["accepted"]) == (verdict, [])


def test_an_outage_is_an_error(recorded, model, evaluate):
    model.down = 429
    assert "got 429" in evaluate(expect=2)["cases"][0]["why"]
    model.__exit__()
    assert "Connection refused" in evaluate(expect=2)["cases"][0]["why"]


def test_repeats_give_a_rate_and_a_baseline(recorded, model):
    options = "eval", "--tag", "set=a", "--repeat", 2, "--jobs", 1
    said = recorded.redrive(*options, "--model", "mini=moody", "--baseline", expect=1, env=model.env).stdout
    assert said.startswith("flaky       good  passes 1 of 2 (10% to 90%), baseline 2 of 2")
    assert "matches nothing" in recorded.redrive(*options, "--model", "other=mini", expect=2).stderr


@pytest.mark.parametrize(
    ("now", "baseline", "verdict"),
    [
        ("sse", "", "same"),
        ("dd", "", "differs"),
        ("sd", "", "flaky"),
        ("uu", "", "unanswered"),
        ("ee", "", "error"),
        ("dd", "sd", "flaky"),
        ("sddddd", "ssssss", "differs"),
        ("dddddd", "sssssd", "differs"),
    ],
)
def test_a_verdict_follows_from_the_trials(now, baseline, verdict):
    names = {name[0]: name for name in ("same", "differs", "unanswered", "error")}
    assert verdict_of(*([Trial(names[each]) for each in side] for side in (now, baseline))) == verdict


def test_the_interval_is_wilsons():
    assert rate_of([Trial("same")] * 8 + [Trial("differs")] * 2).interval == (0.49, 0.943)


def test_an_eval_goes_on_where_its_budget_or_ctrl_c_stopped_it(recorded, model, evaluate):
    options = "--repeat", 4, "--jobs", 1
    assert evaluate(*options, "--max-tokens", 1, expect=2)["totals"]["skipped"] == 1
    assert len(model.requests) == 3
    with recorded.start("-m", "redrive", "eval", "golden", *options, env=model.env) as process:
        while len(model.requests) < 7:
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    before = len(model.requests)
    assert evaluate(*options, expect=0)["cases"][0]["rate"]["trials"] == 4
    assert len(model.requests) - before <= 6 and list((recorded.store / "evals").iterdir()) == []


def test_models_shows_an_alias_that_moved_and_a_snapshot_that_is_gone(project, model):
    project.write("agent.py", shop.AGENT)
    for model.snapshot in ("2026-01", "2026-06"):
        project.redrive("record", "--id", model.snapshot, "agent.py", "A-17", env=model.env)
    said = project.redrive("models", "--check", expect=1, env=model.env).stdout
    assert re.search(r"openai +mini +mini-2026-01 +1 +3 +alias, NO LONGER LISTED", said)
    assert "mini was mini-2026-01 in run 2026-01, and mini-2026-06 in run 2026-06" in said
    model.keys.clear()
    said = project.redrive("models", "--check", expect=2, env={"OPENAI_API_KEY": shop.KEY}).stderr
    assert "set OPENAI_BASE_URL" in said and model.keys == set()


@pytest.mark.parametrize("messages", ["[sys.argv[1]]", "sys.argv[1]", "[('user', sys.argv[1])]"])
def test_a_function_model_may_take_messages_of_any_shape(project, messages):
    model = "import sys, redrive\nchat = redrive.model('m')(lambda messages: 'ok')\n"
    project.write("agent.py", f"{model}chat({messages})\nredrive.tool(len)(sys.argv[1])")
    for word in ("tea", "figs"):
        project.redrive("record", "--id", word, "agent.py", word)
    said = project.redrive("diff", "tea", "figs", expect=1).stdout
    assert re.search(r"-user: .*tea.*\n.*\+user: .*figs", said)


LOOKS_UP = """
import sys, uuid, redrive

@redrive.model("stand-in")
def think(messages): pass

@redrive.tool
def act(order): pass

def used(order):
    use = {"type": "tool_use", "id": (id := uuid.uuid4().hex), "input": {"id": order}}
    result = {"type": "tool_result", "tool_use_id": id}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]

think(used("same")), think(used(sys.argv[1])), act(sys.argv[1])
"""


def test_new_ids_of_tool_calls_make_no_prompt_differ(project):
    project.write("agent.py", LOOKS_UP)
    for order in "ab":
        project.redrive("record", "--id", order, "agent.py", order)
    prompt = project.redrive("diff", "a", "b", expect=1).stdout.partition("The first prompt that differs:")[2]
    assert re.findall(r"(?m)^  [-+].*", prompt) == [
        f'  {sign}assistant: {{"input": {{"id": "{order}"}}, "type": "tool_use"}}'
        for sign, order in ("-a", "+b")
    ]
