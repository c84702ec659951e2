"""A real model at temperature 1 never says the same twice, yet its decisions can be compared."""

import collections
import json

import pytest

from support.local_model import python_with_model

RUNS = 20
AGENT = """
import json, os
import openai, redrive

PROMPT = 'The ticket is about billing. Answer with JSON: {"team": "billing"}'
SHARE = 1.0
TEAM = {"type": "object", "properties": {"team": {"enum": ["billing", "shipping"]}}, "required": ["team"]}

@redrive.tool
def assign(ticket, team, credit):
    open("ledger", "a").write(f"{ticket}\\n")

def ask(text, **options):
    messages = [{"role": "user", "content": text}]
    create, model = openai.OpenAI().chat.completions.create, os.environ["LOCAL_MODEL"]
    reply = create(model=model, messages=messages, temperature=1, max_tokens=16, **options)
    return reply.choices[0].message.content

def agent(ticket):
    format = {"type": "json_schema", "json_schema": {"name": "team", "schema": TEAM}}
    team = json.loads(ask(PROMPT, response_format=format))["team"]
    assign(ticket, team, int(500 * SHARE))
    return "We say to the customer: " + ask("Write one kind sentence for a customer.")
"""
EXPERIMENT = """
import json, sys
import redrive, agent

CHANGES = {
    "nothing": {},
    "rewording": {"PROMPT": 'This one concerns billing, so reply in JSON: {"team": "billing"}'},
    "prompt": {"PROMPT": agent.PROMPT.replace("billing", "shipping")},
    "code": {"SHARE": 0.5},
}
runs = [redrive.record(agent.agent, f"T-{number}") for number in range(int(sys.argv[1]))]
ledger, original, verdicts = open("ledger").read(), dict(vars(agent)), {}
for name, change in CHANGES.items():
    vars(agent).update(original | change)
    pairs = [(run, redrive.rerun(run, fakes={"assign": lambda: None})) for run in runs]
    verdicts[name] = {
        level: [redrive.compare(*pair, level=level).verdict for pair in pairs]
        for level in ("exact", "decision", "outcome")
    }
assert open("ledger").read() == ledger
json.dump(verdicts, open("verdicts.json", "w"))
"""


@pytest.mark.timeout(1800)
def test_regressions_are_caught_and_a_rewording_is_not(project):
    project.write("agent.py", AGENT)
    python_with_model(project, project.write("experiment.py", EXPERIMENT), RUNS, timeout=1700)
    verdicts = json.loads((project.folder / "verdicts.json").read_text())
    print("| changed | exact | decision | outcome |")
    for name, levels in verdicts.items():
        print("|", name, *(f"| {dict(collections.Counter(each))}" for each in levels.values()), "|")
        assert levels["exact"] == ["differs"] * RUNS
    for level in ("decision", "outcome"):
        same = {name: levels[level].count("same") for name, levels in verdicts.items()}
        # The model is tiny, and now and then ignores its prompt.
        assert min(same["nothing"], same["rewording"]) > RUNS / 2 > same["prompt"]
        assert same["code"] == 0
