"""Puts the hooks in place, once a process. Outside a run each one calls straight through."""

import _thread
import functools
from importlib.machinery import PathFinder
from typing import Any

from redrive.adapters.stdlib import (
    ambient,
    async_processes,
    clocks,
    descriptors,
    entropy,
    environment,
    files,
    folders,
    imports,
    leaks,
    pids,
    processes,
    shared_locks,
    signals,
    stdin,
    threads,
    tracing,
    working_folder,
)
from redrive.scheduler.rebinding import rebind
from redrive.scheduler.runtimes import runtimes

# The function that patches each module once it is imported. An adapter is not loaded until then.
_ADAPTERS = {
    "anyio._backends._asyncio": "adapters.stdlib.shared_locks:patch_anyio",
    "anyio._core._subprocesses": "adapters.stdlib.async_processes:patch_anyio",
    "uvloop": "scheduler.runtimes.uvloop:patch",
    "concurrent.futures.process": "adapters.stdlib.process_pools:patch",
    # Debuggers
    "pdb": "adapters.stdlib.debuggers:patch_pdb",
    "pydevd": "adapters.stdlib.debuggers:patch_pydevd",
    # Telemetry
    **dict.fromkeys(
        (
            "logging.handlers",
            "opentelemetry.sdk._shared_internal",
            "opentelemetry.sdk.trace.export",
            "opentelemetry.sdk.metrics._internal.export",
            "opentelemetry.sdk._logs._internal.export",
        ),
        "engine.capture:make_ambient",
    ),
    "structlog._output": "adapters.structlog_output:patch",
    # HTTP clients
    "aiohttp": "adapters.http.aiohttp_session:patch",
    "urllib.request": "adapters.http.urllib_handler:patch",
    "urllib3.connectionpool": "adapters.http.urllib3_pool:patch",
    "httpx": "adapters.http.httpx_transport:patch",
    "httpx2": "adapters.http.httpx_transport:patch",
    # Databases and numbers
    "sqlite3": "adapters.databases.sqlite:patch",
    "aiosqlite": "adapters.frameworks.aiosqlite:patch",
    "psycopg": "adapters.databases.psycopg:patch",
    "psycopg_pool": "adapters.databases.psycopg:patch_pools",
    "asyncpg": "adapters.databases.asyncpg:patch",
    "numpy.random": "adapters.numpy_random:patch",
    # Native drivers
    "chromadb.api.rust": "adapters.native_drivers:patch_chroma",
    "duckdb": "adapters.native_drivers:patch_duckdb",
    **dict.fromkeys(
        ("psycopg2", "curl_cffi", "grpc._channel", "grpc.aio._channel"), "adapters.native_drivers:patch_leaks"
    ),
    # Settings
    "dotenv.main": "adapters.python_dotenv:patch",
    # Terminals and templates
    "prompt_toolkit.shortcuts.prompt": "adapters.prompts:patch",
    "jinja2.environment": "adapters.jinja:patch",
    # The table of dispatch points
    "agent_framework._tools": "adapters.frameworks.table:patch",
    "autogen_core.tools._base": "adapters.frameworks.table:patch",
    "autogen_core.tools._function_tool": "adapters.frameworks.table:patch",
    "crewai.tools.base_tool": "adapters.frameworks.table:patch",
    "crewai.tools.structured_tool": "adapters.frameworks.table:patch",
    "dspy.adapters.types.tool": "adapters.frameworks.table:patch",
    "google.adk.tools.function_tool": "adapters.frameworks.table:patch",
    "llama_index.core.tools.function_tool": "adapters.frameworks.table:patch",
    "smolagents.tools": "adapters.frameworks.table:patch",
    "strands.tools.decorator": "adapters.frameworks.table:patch",
    "crewai.events.event_bus": "adapters.frameworks.table_crewai:patch_event_bus",
    "dspy._vendor.lm15.transports": "adapters.frameworks.table_dspy:patch_transports",
    "dspy.clients.cache": "adapters.frameworks.table_dspy:patch_cache",
    "fastuuid": "adapters.frameworks.litellm:patch_uuid",
    "agent_framework._agents": "adapters.frameworks.conversations:patch_agent_framework",
    "google.adk.runners": "adapters.frameworks.conversations:patch_adk",
    "strands.agent.agent": "adapters.frameworks.conversations:patch_strands",
    # LangChain and LangGraph
    "langchain_core.callbacks.manager": "adapters.frameworks.langchain_changes:patch_callbacks",
    "langchain_core.callbacks.usage": "adapters.frameworks.langchain_changes:patch_usage",
    "langchain_core.tools.base": "adapters.frameworks.langchain:patch_tools",
    "langchain_core.tracers.event_stream": "adapters.frameworks.langchain_changes:patch_event_stream",
    "langchain_core.tracers.langchain": "adapters.frameworks.langchain_tracing:patch_tracer",
    "langchain_core.utils.uuid": "adapters.frameworks.langchain:patch_uuid7",
    "langgraph.checkpoint.base": "adapters.frameworks.langgraph_persistence:patch_checkpointers",
    "langgraph.prebuilt.tool_node": "adapters.frameworks.langgraph:patch_tool_runtime",
    "langgraph.pregel._algo": "adapters.frameworks.langgraph:patch_counters",
    "langgraph.pregel._checkpoint": "adapters.frameworks.langgraph:patch_uuid6",
    "langgraph.pregel._runner": "adapters.frameworks.langgraph:patch_nodes",
    "langgraph.pregel.main": "adapters.frameworks.langgraph:patch_graphs",
    "langgraph.store.base": "adapters.frameworks.langgraph_persistence:patch_stores",
    "langgraph.store.base.batch": "adapters.frameworks.langgraph_persistence:patch_batching",
    "langgraph.types": "adapters.frameworks.langgraph:patch_types",
    "langsmith._internal._uuid": "adapters.frameworks.langchain:patch_uuid7",
    "langsmith.client": "adapters.frameworks.langchain_tracing:patch_client",
    "langsmith.run_trees": "adapters.frameworks.langchain_tracing:patch_shared_client",
    "langsmith.utils": "adapters.frameworks.langchain_tracing:patch_settings",
    "pydantic.plugin._loader": "adapters.frameworks.langchain:patch_pydantic_plugins",
    # Other frameworks
    "pydantic_ai": "adapters.frameworks.pydantic_ai:patch",
    "genai_prices.data_snapshot": "adapters.frameworks.pydantic_ai:patch_prices",
    "mcp": "adapters.frameworks.mcp:patch",
    "agents": "adapters.frameworks.openai_agents:patch",
    "agents.tracing": "adapters.frameworks.openai_agents_tracing:patch",
    # Packages whose adapters wait for inner modules, which another version may have moved.
    **dict.fromkeys(
        (
            *("agent_framework", "autogen_core", "crewai", "dspy", "google.adk", "langchain_core"),
            *("langgraph.pregel", "llama_index.core", "smolagents", "strands"),
        ),
        "adapters.install:require_modules",
    ),
}
_installing = _thread.allocate_lock()


def install() -> None:
    with _installing:
        _install_once()


@functools.cache
def _install_once() -> None:
    rebind([*runtimes.install(), *clocks.replacements(), *entropy.replacements(), *_world()])
    environment.install()
    ambient.install()
    leaks.install()
    threads.install()
    shared_locks.install()
    imports.install(_ADAPTERS)


def require_modules(package: Any) -> None:
    """Without importing them, which would change what the program loads."""
    for name in _ADAPTERS:
        if name.startswith(f"{package.__name__}."):
            folders = package.__path__
            for part in name.removeprefix(f"{package.__name__}.").split("."):
                if (spec := PathFinder.find_spec(part, folders)) is None:
                    raise ImportError(f"there is no module {name}")
                folders = list(spec.submodule_search_locations or ())


def _world() -> list[tuple[Any, Any]]:
    adapters = signals, stdin, descriptors, files, folders, working_folder, pids, processes, async_processes
    return [pair for each in (*adapters, tracing) for pair in each.replacements()]
