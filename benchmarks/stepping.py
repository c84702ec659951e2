"""What a step back costs in the debugger, beside a plain replay measured in the same run.

./dev python benchmarks/stepping.py [langgraph] [pydantic-ai] [long]
"""

import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import redrive

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.commands import Project
from support.example_runs import QUIET
from support.provider import MockProvider

STEPS, ROUNDS = 15, 3
# Seconds that a reader spends on each event.
PAUSE = 1.0
ASKING = """
def look_up(order: str) -> str:
    '''Where an order is.'''
    return f"{order} has shipped"

async def main():
    for number in range(int(sys.argv[1])):
        print(await ask(f"Where is order {number}?"))
"""
AGENTS = {
    "langgraph": f"""
import asyncio, sys
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
{ASKING}
async def ask(question):
    return (await agent.ainvoke({{"messages": [question]}}))["messages"][-1].content

agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [look_up])
asyncio.run(main())
""",
    "pydantic-ai": f"""
import asyncio, sys
from pydantic_ai import Agent
{ASKING}
async def ask(question):
    return (await agent.run(question)).output

agent = Agent("openai:gpt-4o-mini", tools=[look_up])
asyncio.run(main())
""",
    "long": """
import sys, trio, redrive

@redrive.tool(effect="read")
async def fetch(number):
    await trio.lowlevel.checkpoint()
    return {"number": number}

async def work():
    for number in range(int(sys.argv[1])):
        await fetch(number)

async def main():
    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(work)

trio.run(main)
""",
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def record(project: Project, name: str, events: int) -> int:
    """A short run shows how many rounds make that many events."""
    project.write("agent.py", AGENTS[name])

    def length(id: str, rounds: int) -> int:
        project.redrive("record", "--id", id, "agent.py", rounds, env=server.env | QUIET, timeout=600)
        return len(redrive.load(id, store=project.store).events())

    with MockProvider(latency=(0, 0)) as server:
        one, three = length("one", 1), length("three", 3)
        return length("run", 2 + (events - one) * 2 // (three - one))


def steps_back(project: Project, count: int, *, pause: float, spares: int) -> list[float]:
    with redrive.debug("run", store=project.store, spares=spares) as session:
        session.goto(-1)
        times = []
        for _ in range(count):
            time.sleep(pause)
            times.append(seconds(session.back))
            assert session.stop.failure is None
        return times


def report(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        events = record(project, name, 100_000 if name == "long" else 1000)
        replay = statistics.median(seconds(lambda: project.redrive("replay", "run")) for _ in range(ROUNDS))
        count = 5 if name == "long" else STEPS
        columns = [
            steps_back(project, count, pause=PAUSE, spares=3),
            steps_back(project, count, pause=0, spares=3),
            steps_back(project, ROUNDS, pause=0, spares=0),
        ]
    figures = [
        f"{statistics.median(each):.2f} s, {max(each):.2f} s ({max(each) / replay:.2f}x)" for each in columns
    ]
    print(f"| {name} | {events:,} | {replay:.2f} s | {' | '.join(figures)} |", flush=True)


def main() -> None:
    os.environ.update(QUIET)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print("A step back: the median, and the slowest with its ratio to the replay\n")
    print(f"| agent | events | plain replay | one every {PAUSE:g} s | with no pause | with no spares |")
    print("| --- " * 6 + "|")
    for name in sys.argv[1:] or AGENTS:
        report(name)
    print(f"\nLoad {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
