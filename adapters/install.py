"""Puts the hooks in place, once a process. Outside a run each one calls straight through."""

import _thread
import functools
import pkgutil
import platform

import trio

from redrive.scheduler import registry
from redrive.scheduler.installed import PYTHON
from redrive.scheduler.patching import Adapter, Patch
from redrive.scheduler.registry import Misfit

# By the name that each library is installed under: its public modules, and the adapter of each. An
# adapter is not loaded until its module is.
LIBRARIES = {
    PYTHON: {
        "concurrent.futures.process": "stdlib.process_pools:adapt_processes",
        "concurrent.futures.interpreter": "stdlib.process_pools:adapt_interpreters",
        "multiprocessing.pool": "stdlib.multiprocessing_pools:adapt",
        "logging.handlers": "telemetry:adapt_whole",
        "pdb": "stdlib.debuggers:adapt_pdb",
        "sqlite3": "databases.sqlite:adapt",
        "urllib.request": "http.urllib_handler:adapt",
        **dict.fromkeys(("_dbm", "_gdbm"), "stdlib.native_files:adapt_dbm"),
    },
    "anyio": {"anyio": "anyio_backends:adapt"},
    "uvloop": {"uvloop": "uvloop:adapt"},
    "nest-asyncio": {"nest_asyncio": "nested_loops:adapt"},
    "pydevd": {"pydevd": "stdlib.debuggers:adapt_pydevd"},
    # Telemetry
    "importlib-metadata": {"importlib_metadata": "package_metadata:adapt"},
    "loguru": {"loguru": "telemetry:adapt_loguru"},
    "opentelemetry-sdk": {"opentelemetry.sdk": "telemetry:adapt_opentelemetry"},
    "structlog": {"structlog": "structlog_output:adapt"},
    # HTTP clients
    "aiohttp": {"aiohttp": "http.aiohttp_session:adapt"},
    "httpx": {"httpx": "http.httpx_transport:adapt"},
    "httpx2": {"httpx2": "http.httpx_transport:adapt"},
    "urllib3": {"urllib3": "http.urllib3_pool:adapt"},
    # Databases and numbers
    "aiosqlite": {"aiosqlite": "frameworks.aiosqlite:adapt"},
    "asyncpg": {"asyncpg": "databases.asyncpg:adapt"},
    "numpy": {"numpy.random": "numpy_random:adapt"},
    "psycopg": {"psycopg": "databases.psycopg:adapt"},
    "psycopg-pool": {"psycopg_pool": "databases.psycopg:adapt_pools"},
    # Native drivers
    "chromadb": {"chromadb.api.rust": "native_drivers:adapt_chroma"},
    "curl-cffi": {"curl_cffi": "native_drivers:adapt_leaks"},
    "duckdb": {"duckdb": "native_drivers:adapt_duckdb"},
    "grpcio": {"grpc": "native_drivers:adapt_grpc"},
    "psycopg2": {"psycopg2": "native_drivers:adapt_leaks"},
    # Keys, settings, terminals and templates
    "cryptography": {"cryptography.hazmat.primitives.serialization.base": "private_keys:adapt"},
    "django-environ": {"environ.environ": "env_loaders:adapt_django"},
    "environs": {"environs": "env_loaders:adapt_environs"},
    "jinja2": {"jinja2": "jinja:adapt"},
    "prompt-toolkit": {"prompt_toolkit.shortcuts.prompt": "prompts:adapt"},
    "pydantic": {"pydantic": "pydantic_library:adapt"},
    "pydantic-settings": {"pydantic_settings": "stdlib.settings_classes:adapt"},
    "python-decouple": {"decouple": "env_loaders:adapt_decouple"},
    "python-dotenv": {"dotenv.main": "python_dotenv:adapt"},
    "starlette": {"starlette.config": "env_loaders:adapt_starlette"},
    # Frameworks with adapters of their own
    "genai-prices": {"genai_prices.data_snapshot": "frameworks.pydantic_ai:adapt_prices"},
    "langchain-core": {"langchain_core": "frameworks.langchain:adapt"},
    "langgraph": {
        "langgraph.pregel": "frameworks.langgraph:adapt",
        "langgraph.types": "frameworks.langgraph:adapt_types",
    },
    "langgraph-checkpoint": {
        "langgraph.checkpoint.base": "frameworks.langgraph_persistence:adapt_checkpointers",
        "langgraph.store.base": "frameworks.langgraph_persistence:adapt_stores",
    },
    "langgraph-prebuilt": {"langgraph.prebuilt": "frameworks.langgraph:adapt_prebuilt"},
    "langsmith": {"langsmith": "frameworks.langchain_tracing:adapt"},
    "mcp": {"mcp": "frameworks.mcp:adapt"},
    "openai-agents": {"agents": "frameworks.openai_agents:adapt"},
    "pydantic-ai-slim": {"pydantic_ai": "frameworks.pydantic_ai:adapt"},
    # Frameworks in the table of dispatch points
    "agent-framework-core": {"agent_framework": "frameworks.table:adapt"},
    "autogen-core": {"autogen_core": "frameworks.table:adapt"},
    "crewai": {"crewai": "frameworks.table:adapt"},
    "dspy": {"dspy": "frameworks.table:adapt"},
    "fastuuid": {"fastuuid": "frameworks.litellm:adapt_uuid"},
    "google-adk": {"google.adk": "frameworks.table:adapt"},
    "llama-index-core": {"llama_index.core": "frameworks.table:adapt"},
    "smolagents": {"smolagents": "frameworks.table:adapt"},
    "strands-agents": {"strands": "frameworks.table:adapt"},
}
_installing = _thread.allocate_lock()


def install(backend: str | None = None) -> Misfit | None:
    """Gives what keeps an agent on this backend from being scheduled at all, if anything does."""
    with _installing:
        of_python, of_trio = _install_once()
    return of_python or (of_trio if backend == "trio" else None)


@functools.cache
def _install_once() -> tuple[Misfit | None, Misfit | None]:
    # Loading these uses names that another system or another Python may lack, so it is part of the plan.
    python = registry.plan(PYTHON, platform.python_version(), _loading("stdlib.hooks:adapt_python"), None)
    if isinstance(python, Misfit):
        return python, None
    from redrive.adapters.stdlib import imports
    from redrive.scheduler.runtimes import runtimes

    for_trio = registry.plan("trio", trio.__version__, _loading("stdlib.hooks:adapt_trio"), None)
    if isinstance(for_trio, Misfit):
        runtimes.do_without_trio(python, for_trio)
    for library, modules in LIBRARIES.items():
        for module, adapter in modules.items():
            registry.when_imported(module, library, _loading(adapter))
    registry.apply(*(each for each in (python, for_trio) if isinstance(each, Patch)))
    imports.adapt_loaded()
    return None, for_trio if isinstance(for_trio, Misfit) else None


def _loading(adapter: str) -> Adapter:
    return lambda module, patch: pkgutil.resolve_name(f"redrive.adapters.{adapter}")(module, patch)
