"""pydantic-ai's agents, recorded in one process and replayed in another with no server and no key."""

import pytest

from support.example_runs import (
    PATIENCE,
    RECORDINGS,
    Runs,
    names,
    on_local_model,
    orders,
    project_with,
    record_script,
    statuses,
)

pytestmark = pytest.mark.timeout(2 * PATIENCE)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return Runs(tmp_path_factory.mktemp("pydantic_ai"), "with_pydantic_ai")


def test_parallel_tools_change_shared_deps_again(runs):
    recorded = runs.exact("parallel_tools")
    assert len(orders(recorded)) > 1 or RECORDINGS == 1
    for run in recorded:
        assert names(run) == sorted(["stock", "price", "ship", "find"] * 2)
        assert [len(run["result"][key]) for key in ("items", "prices")] == [2, 2]
        assert run["steps"] == ["shop", "shop"]
        assert '"timestamp"' in run["printed"] and '"run_id"' in run["printed"]
    arguments = {tool["name"]: list(tool["args"]) for tool in recorded[0]["tools"]}
    assert arguments == {"stock": ["item"], "price": ["item", "count"], "ship": ["parcel"], "find": ["query"]}


def test_the_id_that_the_next_turn_inherits_links_runs(runs):
    assert all(run["tags"] == {"conversation": run["result"]} for run in runs.exact("conversation"))


def test_an_agent_takes_the_name_of_its_variable(runs):
    for run in runs.exact("unnamed"):
        # Early releases find no name through `iter`.
        assert run["result"] in (["asked", "driven"], ["asked", None])
        assert run["steps"] == [name or "agent" for name in run["result"]]


def test_run_sync(runs):
    assert all(names(run) == ["find", "ship"] for run in runs.exact("run_sync"))


def test_tools_that_run_agents_add_to_the_same_usage(runs):
    assert all(run["result"] == [8, 6] for run in runs.exact("delegation"))


def test_streaming(runs):
    assert all("PartDeltaEvent" in run["printed"] for run in runs.exact("streaming"))


def test_structured_output(runs):
    assert all(run["result"] == "Parcel" for run in runs.exact("structured_output"))


def test_retries_timeouts_and_errors(runs):
    for run in runs.exact("retries_and_errors"):
        assert {("picky", "error"), ("slow", "cancelled"), ("broken", "error")} <= statuses(run)
        assert "not picky-" in run["printed"] and "Timed out" in run["printed"]
        assert run["result"].startswith("broken-")


def test_approval_and_deferred_calls(runs):
    for run in runs.exact("approval"):
        assert statuses(run) == {("ask_warehouse", "error"), ("refund", "ok")}
    assert "close_account" not in runs.bodies_run


def test_a_decorated_function_is_its_own_door(runs):
    for run in runs.exact("marked_tools"):
        effects = sorted((tool["name"], tool["effect"]) for tool in run["tools"])
        assert effects == [("find", "write"), ("price", "write"), ("stock", "read")]
        assert run["steps"] == ["shop", "research", "researcher"]
        assert list(map(len, run["result"])) == [1, 1]


def test_what_a_replay_cannot_do_again_is_reported(runs):
    notes = runs.recorded["beyond_the_log"][0]["notes"]
    assert len(notes) == 2 and all("--open remind" in note for note in notes)
    for what in ("Receipt in deps.receipt", "changed REMINDERS"):
        assert any(what in note for note in notes)


def test_a_tool_that_steers_its_run_is_reported(runs):
    recorded, replayed = runs.of("steering")
    [note] = recorded[0]["notes"]
    assert "ctx.enqueue" in note and "--open remind" in note
    assert "Diverged" in replayed[0]["error"]


def test_a_change_to_memory_is_reported_and_opening_the_tool_cures_it(runs):
    runs.reports_changes(
        in_global="NOTES", in_closure="closed_over", in_method="self.pages", in_argument="texts"
    )


def test_a_run_driven_node_by_node(runs):
    assert all("FunctionToolResultEvent" in run["printed"] for run in runs.exact("node_by_node"))


def test_a_graph_that_fans_out_to_agents(runs):
    assert all(len(run["result"]) == 2 and names(run) == ["find"] * 2 for run in runs.exact("graph"))


def test_a_script_through_the_command_line(tmp_path):
    project = project_with(tmp_path, "with_pydantic_ai")
    assert "find-" in record_script(project, "with_pydantic_ai.py", "script")


def test_a_divergence_cannot_be_swallowed(runs):
    assert "order 18" in runs.replayed["edited"]["error"]
    runs.exact("script")


@pytest.mark.timeout(900)
def test_on_a_real_model(tmp_path):
    events = on_local_model(project_with(tmp_path, "with_pydantic_ai"), ["with_pydantic_ai.py", "script"])
    assert any(event.get("type") == "model" for event in events)
