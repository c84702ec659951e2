"""LangChain and LangGraph, recorded against the mock and replayed in another process with no server."""

import ast
import json
import re
import shutil
import types
from pathlib import Path

import pytest

from support.commands import Project
from support.example_runs import RECORDINGS, on_local_model
from support.provider import MockProvider

AGENTS = Path(__file__).parent / "langgraph_agents"
QUIET = {"LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1"}
RACING = [
    *("parallel_tools", "parallel_tools_async", "streaming", "streaming_async", "events", "sub_agents"),
    *("approval", "interrupt_in_tool", "interrupt_in_sub_agent", "sqlite_async", "command_and_context"),
    *("send", "send_async", "functional", "chain", "shared_connection", "batches", "supervisor"),
]
EXAMPLES = [*RACING, "structured_output", "stream_abandoned", "plain_context", "own_handler"]

pytestmark = pytest.mark.timeout(200 * RECORDINGS)


def langsmith_at(collector):
    return QUIET | {"LANGSMITH_ENDPOINT": collector.url, "LANGSMITH_API_KEY": "lsv2-not-a-real-key"}


def databases(project):
    return {path.name: path.read_bytes() for path in project.folder.glob("*.db")}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Replays go in reverse, so that runs recorded warm are replayed cold, and the other way round."""
    project = Project(tmp_path_factory.mktemp("langgraph")).hurried()
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    ids = [f"{name}-{n}" for name in EXAMPLES for n in range(RECORDINGS)]
    ids += ["traced-0", "swallowing-0", "counting-0"]

    def drive(mode, ids, env):
        done = project.python("driver.py", mode, *ids, env=env, timeout=90 * RECORDINGS, cold=True)
        return {each["id"]: each for each in map(json.loads, done.stdout.splitlines())}

    with MockProvider() as collector:
        with MockProvider() as server:
            recorded = drive("record", ids, server.env | langsmith_at(collector) | {"CITY": "Oslo"})
        (project.folder / "ledger.txt").unlink()
        exported, saved = list(collector.requests), databases(project)
        replayed = drive("replay", ids[::-1], langsmith_at(collector))
    return types.SimpleNamespace(
        project=project,
        recorded=recorded,
        replayed=replayed,
        saved=saved,
        exported=exported,
        collector=collector,
    )


def calls(run, type):
    return [(name, args) for kind, name, _, args in run["calls"] if kind == type]


@pytest.mark.parametrize("name", EXAMPLES)
def test_replays_with_the_same_ids_and_timestamps(runs, name):
    for id in (f"{name}-{n}" for n in range(RECORDINGS)):
        assert runs.recorded[id].get("error") is runs.replayed[id].get("error") is None
        assert runs.recorded[id]["notes"] == runs.replayed[id]["notes"] == []
        assert runs.recorded[id]["result"] == runs.replayed[id]["result"]


def test_a_thread_id_links_runs(runs):
    for run in (runs.recorded["approval-0"], runs.recorded["sqlite_async-0"]):
        assert f"'thread_id': '{run['tags']['conversation']}'" in run["result"]
    assert runs.recorded["parallel_tools-0"]["tags"] == {}


@pytest.mark.skipif(RECORDINGS == 1, reason="needs several recordings")
def test_recordings_differed_in_order(runs):
    orders = {
        name: {tuple(runs.recorded[f"{name}-{n}"]["order"]) for n in range(RECORDINGS)} for name in RACING
    }
    # Three recordings of a race between two tools may agree by chance, but not those of most examples.
    assert sum(len(each) > 1 for each in orders.values()) >= (len(RACING) if RECORDINGS >= 30 else 5)


def test_no_tool_ran_and_no_database_changed(runs):
    assert not (runs.project.folder / "ledger.txt").exists()
    assert databases(runs.project) == runs.saved != {}


def test_tools_are_calls_and_graphs_and_nodes_are_steps(runs):
    run = runs.recorded["parallel_tools_async-0"]
    tools = calls(run, "tool")
    assert sorted(name for name, _ in tools) == ["fare", "hotels", "trains", "weather"]
    assert all(args.keys() == {"city"} for _, args in tools)
    assert run["steps"] == ["planner", "model", *["tools"] * 4, "model"]


def test_a_graph_as_a_tool_is_a_step_and_usage_counts_an_agent_inside_a_tool(runs):
    run = runs.replayed["sub_agents-0"]
    assert {"ask_helper", "helper"} < set(run["steps"])
    assert sorted(name for name, _ in calls(run, "tool")) == ["fare", "research", "weather"]
    # Two turns each of the lead, its helper and the agent inside `research`.
    bodies = [json.loads(ast.literal_eval(args["body"])) for _, args in calls(run, "model")]
    assert len(bodies) == 6
    # This is how the mock counts tokens.
    assert f'"input_tokens": {sum(len(json.dumps(body)) // 4 for body in bodies)},' in run["result"]


def test_what_tools_do_to_the_graph_is_there_on_replay(runs):
    for id, expected in {
        "streaming-0": r"^(?=.*'custom', \{'done': )(?=.*_ns': 'tools:[\w-]+\|model:)",
        "streaming_async-0": r"'custom', 'started: .*'langgraph_node': 'tools'",
        "events-0": r"on_tool_start.*on_chat_model_stream.*on_tool_end",
        "interrupt_in_tool-0": r"traveller\?.*manager\?.*yes, fine",
        "interrupt_in_sub_agent-0": r"traveller\?.*manager\?.*name='delegate'",
        "command_and_context-0": r"'city': .*Basket\(items=\['.+'\], last='.+'\).*Item\(",
        "plain_context-0": r"'first': \['.+'\]",
        "supervisor-0": r"\(\('tools:[\w-]+',\), \{'tools'",
        "own_handler-0": r"^4$",
    }.items():
        assert re.search(expected, runs.replayed[id]["result"]), id


def test_checkpointers_and_stores_are_calls(runs):
    names = {name for name, _ in calls(runs.recorded["sqlite_async-0"], "query")}
    assert names >= {f"checkpointer.{each}" for each in ("get_tuple", "list", "put", "put_writes")}
    assert names >= {"store.put", "store.search"}


def test_a_tool_that_changes_itself_is_reported(runs):
    notes = runs.recorded["counting-0"]["notes"]
    changed = [re.search("changed (.+?),.*--open tally", note)[1] for note in notes]
    assert changed == ["self._cities", "self.count"]
    assert "Diverged" in runs.replayed["counting-0"]["error"]


def test_middleware_cannot_swallow_a_divergence(runs):
    assert 'city: recorded "Oslo", now "Lima"' in runs.replayed["swallowing-0"]["error"]


def test_traces_are_exported_only_while_recording(runs):
    assert runs.recorded["traced-0"]["notes"] == []
    assert runs.recorded["traced-0"]["result"] == runs.replayed["traced-0"]["result"]
    assert any(request.path.startswith("/runs") for request in runs.exported)
    assert runs.collector.requests == runs.exported


def test_command_line(project):
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    with MockProvider() as server:
        env = server.env | langsmith_at(server) | {"LANGSMITH_TRACING": "true"}
        recording = project.redrive("record", "--open", "remember", "script.py", env=env)
    assert "saw no trouble" in recording.stderr
    assert "does not fit" not in recording.stderr
    assert re.match(r"\['looking: \w+'\] \['.+'\]", recording.stdout)
    for name in ("ledger.txt", *databases(project)):
        (project.folder / name).unlink()
    assert project.redrive("replay", "last").stdout == recording.stdout
    assert not (project.folder / "ledger.txt").exists()
    assert not any(databases(project).values())
    tools = [(each["name"], each["effect"]) for each in project.events() if each.get("type") == "tool"]
    assert tools.count(("forecast", "read")) == 1
    assert not {("forecast", "write"), ("remember", "write")} & set(tools)


@pytest.mark.timeout(900)
def test_on_a_real_model(project):
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    project.write("agent.py", "import examples\nprint(examples.parallel_tools())")
    events = on_local_model(project, ["agent.py"])
    # The model is tiny, and may answer without a tool.
    assert any(event.get("type") == "model" for event in events)
    assert any(event.get("type") == "enter" and event["name"] == "model" for event in events)
