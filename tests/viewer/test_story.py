"""Who the story says is speaking."""

import pytest

from redrive._viewer.reading import Reading
from redrive._viewer.story import story
from redrive.store.runs import Store

GRAPHS = """
import sys, redrive

chat = redrive.model("m")(lambda messages: "ok")
pay = redrive.tool(lambda: None)

@redrive.step(name="LangGraph")
def graph(question):
    asked = [{"role": "user", "content": question}]
    redrive.step(name="model")(lambda: chat(asked))()
    redrive.step(name="tools")(lambda: pay())()
    redrive.step(name="model")(lambda: chat([*asked, {"role": "tool", "content": "paid"}]))()

for question in sys.argv[1]:
    graph(question)
"""


def speakers(project):
    with Store(project.store).open("last") as log:
        entries = story(Reading(log), 0)["entries"]
    return [each["who"] for each in entries if each["verb"] in ("decided", "did")]


@pytest.mark.parametrize(
    ("questions", "labels"),
    [
        ("a", ["model", "tools", "model"]),
        ("ab", [f"agent {number}: {node}" for number in (1, 2) for node in ("model", "tools", "model")]),
    ],
)
def test_the_nodes_of_unnamed_graphs_are_told_apart(project, questions, labels):
    project.write("agent.py", GRAPHS)
    project.redrive("record", "agent.py", questions)
    assert speakers(project) == labels


UNNAMED = """
import asyncio
from pydantic_ai import Agent

async def main():
    agents = [Agent("openai-chat:small", instructions=each) for each in ("Bill.", "Ship.")]
    first = await agents[0].run("Hello")
    await agents[1].run("Hello")
    await agents[0].run("And now?", message_history=first.all_messages())
    await Agent("openai-chat:small", name="sales").run("Hello")

asyncio.run(main())
"""


def test_unnamed_agents_are_numbered_and_keep_their_numbers(project, server):
    project.write("agent.py", UNNAMED)
    project.redrive("record", "agent.py", env=server.env)
    assert speakers(project) == ["agent 1", "agent 2", "agent 1", "sales"]
