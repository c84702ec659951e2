"""Agents of openai-agents, recorded in one process and replayed in another with no server and no key."""

import pytest
from frameworks.examples.workbench import is_before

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
    return Runs(tmp_path_factory.mktemp("openai_agents"), "with_openai_agents")


def test_parallel_tools_and_hooks_share_a_context(runs):
    recorded = runs.exact("parallel_tools")
    assert len(orders(recorded)) > 1 or RECORDINGS == 1
    for run in recorded:
        items, finished = run["result"]
        assert (len(items), finished) == (4, 8)
        assert names(run) == sorted(["add_item", "price", "find", "weigh"] * 2)
    arguments = {tool["name"]: list(tool["args"]) for tool in recorded[0]["tools"]}
    assert arguments["price"] == ["item", "count"] and arguments["weigh"] == ["city", "grams"]


def test_run_sync(runs):
    assert all(names(run) == ["find", "price"] for run in runs.exact("run_sync"))


def test_agents_and_handoffs_are_steps(runs):
    assert all(run["steps"] == ["Triage", "handoff to Billing", "Billing"] for run in runs.exact("handoffs"))


def test_an_agent_as_a_tool_is_a_step_and_usage_adds_up(runs):
    for run in runs.exact("agents_as_tools"):
        assert set(run["steps"]) == {"Editor", "to_french", "French", "to_german", "German"}
        assert names(run) == ["find", "price", "review"]
        # Early releases leave out what an agent used as a tool.
        assert run["result"] == (3 if is_before("openai-agents", "0.8") else 7)
        assert "French raw_response_event" in run["printed"]


def test_streaming(runs):
    assert all("response.output_text.delta" in run["printed"] for run in runs.exact("streaming"))


def test_structured_output(runs):
    assert all(run["result"] == "Parcel" for run in runs.exact("structured_output"))


def test_a_guardrail_races_the_agent(runs):
    assert all(run["result"] and "Checker" in run["steps"] for run in runs.exact("guardrails"))


def test_errors_become_text_or_end_the_run(runs):
    for run in runs.exact("errors"):
        assert ("broken", "error") in statuses(run) and ("broken", "ok") not in statuses(run)
        assert "An error occurred" in run["printed"] and "broken-" in run["result"]


def test_a_timeout_cancels_the_call(runs):
    for run in runs.exact("timeouts"):
        assert ("slow", "cancelled") in statuses(run) and "timed out" in run["printed"]


def test_a_subclass_is_a_call_and_hooks_see_it_unchanged(runs):
    assert all(names(run) == ["weigh"] and run["result"] == [True] for run in runs.exact("subclassed"))


def test_approval_through_a_saved_state(runs):
    assert all(names(run) == ["find", "refund", "weigh"] for run in runs.exact("approval"))
    assert "close_account" not in runs.bodies_run


def test_a_decorated_function_is_its_own_door(runs):
    for run in runs.exact("marked_tools"):
        assert [(tool["name"], tool["effect"]) for tool in run["tools"]] == [("add_item", "read")]
        assert len(run["result"]) == 1


def test_sessions_on_disk_and_in_memory(runs):
    assert all(run["printed"].count("And a mug") == 2 for run in runs.exact("sessions"))


def test_a_session_a_conversation_or_a_group_links_runs(runs):
    for example, id in {"sessions": "Ada", "on_server": "conv_1", "in_group": "chat-7"}.items():
        assert all(run["tags"] == {"conversation": id} for run in runs.exact(example))
    assert runs.exact("handoffs")[0]["tags"] == {}


def test_shells_editors_and_computers_are_calls(runs):
    for run in runs.exact("executors"):
        assert statuses(run) == {(name, "ok") for name in ("shell", "local_shell", "apply_patch", "computer")}
        assert run["result"] == ["a.txt"] and "create_file-" in run["printed"]


def test_a_custom_tool_is_a_call(runs):
    assert all(statuses(run) == {("sql", "ok")} for run in runs.exact("custom_tool"))


def test_a_change_to_memory_is_reported_and_opening_the_tool_cures_it(runs):
    runs.reports_changes(in_global="NOTES", in_closure="closed_over", in_method="self.pages")


def test_traces_are_exported_when_recording_and_not_on_replay(runs):
    exported = b"".join(request.body for request in runs.requests if request.path == "/echo").decode()
    for run in runs.exact("tracing"):
        assert run["printed"].splitlines()[-1].split()[0] in exported
        assert not any("/echo" in name for _, name in run["order"])
        assert set(run["steps"]) == {"Shop"}


def test_a_script_through_the_command_line(tmp_path):
    project = project_with(tmp_path, "with_openai_agents")
    assert record_script(project, "with_openai_agents.py", "script").startswith("Shop")


def test_a_divergence_is_not_turned_into_text(runs):
    assert "order 18" in runs.replayed["edited"]["error"]


@pytest.mark.timeout(900)
def test_on_a_real_model(tmp_path):
    events = on_local_model(project_with(tmp_path, "with_openai_agents"), ["with_openai_agents.py", "script"])
    assert any(event.get("type") == "model" for event in events)
