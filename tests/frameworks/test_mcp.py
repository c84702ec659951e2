"""MCP clients, recorded in one process and replayed in another with no server, MCP's or a model's."""

import importlib.metadata
import json
import subprocess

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
SHOPPING = ["broken", "pack", "stock", "stock", "stock"]
ONLY_IN_V1 = pytest.mark.skipif(not importlib.metadata.version("mcp").startswith("1."), reason="needs mcp 1")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    shop = project_with(tmp_path_factory.mktemp("shop"), "shop_server")
    with shop.start("shop_server.py", "http", stderr=subprocess.DEVNULL) as server:

        def stop():
            server.kill()
            server.wait()

        try:
            env = {"SHOP_URL": f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"}
            return Runs(tmp_path_factory.mktemp("mcp"), "with_mcp", env, before_replay=stop)
        finally:
            stop()


@pytest.mark.parametrize(
    "transport", ["stdio", "http", "sse", pytest.param("http_by_its_older_name", marks=ONLY_IN_V1)]
)
def test_calls_progress_and_questions_from_the_server(runs, transport):
    for run in runs.exact(f"session_over_{transport}"):
        assert names(run) == sorted([*SHOPPING, "cancel_order"])
        assert run["result"] == "accept" and "asked Really cancel_order-" in run["printed"]
        assert run["printed"].count("heard ProgressNotification") == 3
        said = [line.split()[0] for line in run["printed"].splitlines() if "pack" in line]
        assert said == ["progress", "progress", "progress", "pack"]
        assert {"name": "pack", "args": {"boxes": 17}, "status": "ok", "effect": "write"} in run["tools"]


def test_a_session_that_a_tool_left_open_is_reported(runs):
    notes = runs.recorded["left_open"][0]["notes"]
    assert any("MCP session that the tool connect left open" in note for note in notes)


def test_on_trio(runs):
    assert all(names(run) == SHOPPING for run in runs.exact("client_on_trio"))


def test_answers_came_in_different_orders(runs):
    examples = ("session_over_stdio", "session_over_http", "client_on_trio")
    assert any(len(orders(runs.recorded[example])) > 1 for example in examples) or RECORDINGS == 1


def test_a_tools_body_may_use_the_agents_session(runs):
    assert all(
        names(run) == sorted([*SHOPPING, "restock", "stock"]) for run in runs.exact("shared_with_a_tool")
    )


def test_a_server_that_is_missing_gone_or_slow(runs):
    assert all(run["result"] == ["missing", "gone", "timed out"] for run in runs.exact("failures"))


@pytest.mark.parametrize("framework", ["pydantic_ai", "openai_agents"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_through_a_framework(runs, framework, transport):
    for run in runs.exact(f"{framework}_over_{transport}"):
        assert names(run) == ["broken", "pack", "stock"]
        assert ("stock", "ok") in statuses(run) and "stock-" in run["printed"]


def test_a_script_through_the_command_line(tmp_path):
    project = project_with(tmp_path, "with_mcp")
    assert "hours-" in record_script(project, "with_mcp.py", "session_over_stdio")


PACKS = """
import asyncio, sys
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

async def main():
    heard = []
    async def hear(done, total, message):
        heard.append(done)
    server = StdioServerParameters(command=sys.executable, args=["shop_server.py"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        await session.call_tool("pack", {"boxes": 3}, progress_callback=hear)
    assert heard == [0, 1, 2]
asyncio.run(main())
"""


def test_in_no_explored_order_does_progress_come_before_its_call_or_after_its_answer(tmp_path):
    project = project_with(tmp_path, "shop_server")
    project.write("packs.py", PACKS)
    project.redrive("record", "packs.py")
    report = json.loads(project.redrive("explore", "last", "--runs", 12, "--seed", 0, "--json").stdout)
    assert (report["failures"], report["unanswered"]) == ([], 0) and report["explored"] > 1


def test_a_key_on_a_servers_command_line_is_not_logged(tmp_path):
    project, key = project_with(tmp_path, "with_mcp"), "abcd1234efgh5678ijkl"
    project.write("servers.json", f'{{"args": ["shop_server.py", "--api-key", "{key}"]}}')
    project.write(
        "agent.py",
        """
        import asyncio, json, pathlib, sys
        from mcp import ClientSession, StdioServerParameters, stdio_client

        async def main():
            settings = json.loads(pathlib.Path("servers.json").read_text())
            server = StdioServerParameters(command=sys.executable, **settings)
            async with stdio_client(server) as streams, ClientSession(*streams) as session:
                await session.initialize()
                print(len((await session.list_tools()).tools) > 0)

        asyncio.run(main())
        """,
    )
    assert project.redrive("record", "agent.py").stdout == "True\n"
    logged = str(project.events())
    assert key not in logged and "__secret_api_key__" in logged
    assert project.redrive("replay", "last").stdout == "True\n"


def test_other_arguments_diverge(runs):
    assert "boxes: recorded 17, now 18" in runs.replayed["edited"]["error"]


@pytest.mark.timeout(900)
def test_on_a_real_model(tmp_path):
    events = on_local_model(project_with(tmp_path, "with_mcp"), ["with_mcp.py", "pydantic_ai_over_stdio"])
    assert {"model", "mcp"} <= {event.get("type") for event in events}
