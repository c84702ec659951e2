"""Installs redrive's hooks once per process, and lists the adapter of each library.

To support another library, write one file with a function `adapt(module, patch)` and add one row to
`LIBRARIES`. That file is loaded when the program imports the module, and not before. `adapt` changes nothing
itself: it tells a `Patch` what to replace. Outside a run, every hook calls straight through.
"""

import _thread
import functools
import pkgutil
import platform
from collections.abc import Callable
from typing import Any

import trio

from redrive.engine.program import hosting
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.registry import PYTHON, Misfit

_SIGNS = "signatures:adapt"
# DISTRIBUTION: {MODULE: "FILE:FUNCTION"}. The distribution is the name that the library is installed under,
# the module is a public one of the library, and the file is named from this folder.
LIBRARIES = {
    PYTHON: {
        "concurrent.futures.process": "stdlib.processes.futures_pools:adapt_processes",
        "concurrent.futures.interpreter": "stdlib.processes.futures_pools:adapt_interpreters",
        "multiprocessing.pool": "stdlib.processes.multiprocessing_pools:adapt",
        "logging.handlers": "libraries.telemetry:adapt_whole",
        "pdb": "stdlib.debuggers:adapt_pdb",
        "sqlite3": "databases.sqlite.connection:adapt",
        "ssl": "stdlib.ambient:adapt_ssl",
        "urllib.request": "http.urllib_handler:adapt",
        **dict.fromkeys(("_dbm", "_gdbm"), "stdlib.files.builtin_open:adapt_dbm"),
    },
    "anyio": {"anyio": "libraries.anyio:adapt"},
    "uvloop": {"uvloop": "libraries.event_loops:adapt_uvloop"},
    "nest-asyncio": {"nest_asyncio": "libraries.event_loops:adapt_nest_asyncio"},
    "pydevd": {"pydevd": "stdlib.debuggers:adapt_pydevd"},
    # Telemetry
    "importlib-metadata": {"importlib_metadata": "libraries.caches:adapt_metadata"},
    "loguru": {"loguru": "libraries.telemetry:adapt_loguru"},
    "opentelemetry-sdk": {"opentelemetry.sdk": "libraries.telemetry:adapt_opentelemetry"},
    "structlog": {"structlog": "libraries.telemetry:adapt_structlog"},
    # HTTP and websocket clients
    "aiohttp": {"aiohttp": "http.aiohttp_session:adapt", "aiohttp.client": "websockets.aiohttp:adapt"},
    "httpx": {"httpx": "http.httpx_transport:adapt"},
    "httpx2": {"httpx2": "http.httpx_transport:adapt"},
    "urllib3": {"urllib3": "http.urllib3_pool:adapt"},
    "websockets": {
        "websockets.asyncio.client": "websockets.websockets:adapt_asyncio",
        "websockets.sync.client": "websockets.websockets:adapt_threads",
    },
    # Databases and numbers
    "aiosqlite": {"aiosqlite": "databases.aiosqlite:adapt"},
    "asyncpg": {"asyncpg": "databases.asyncpg:adapt"},
    "numpy": {"numpy.random": "libraries.numpy_random:adapt"},
    "psycopg": {"psycopg": "databases.psycopg:adapt"},
    "psycopg-pool": {"psycopg_pool": "databases.psycopg:adapt_pools"},
    "psycopg2": {"psycopg2": "databases.psycopg2:adapt"},
    "pymongo": {"bson": "databases.pymongo.bson_types:adapt", "pymongo": "databases.pymongo.client:adapt"},
    "redis": dict.fromkeys(("redis", "redis.asyncio"), "databases.redis:adapt"),
    "sqlalchemy": {
        "sqlalchemy": "databases.sqlalchemy.hooks:adapt",
        "sqlalchemy.schema": "libraries.sqlalchemy_order:adapt",
    },
    # Remote procedure calls
    "grpcio": {"grpc": "libraries.grpc.blocking:adapt", "grpc.aio": "libraries.grpc.aio:adapt"},
    # Its native part, which some builds lack.
    "protobuf": {"google._upb._message": "libraries.protobuf:adapt"},
    # Native drivers
    "chromadb": {"chromadb.api.rust": "databases.native_drivers:adapt_chroma"},
    "curl-cffi": {"curl_cffi": "databases.native_drivers:adapt_curl"},
    "duckdb": {"duckdb": "databases.native_drivers:adapt_duckdb"},
    # Keys, settings, terminals and templates
    "cryptography": {"cryptography.hazmat.primitives.serialization.base": "libraries.cryptography:adapt"},
    "django-environ": {"environ.environ": "libraries.env_loaders:adapt_django"},
    "environs": {"environs": "libraries.env_loaders:adapt_environs"},
    "jinja2": {"jinja2": "libraries.caches:adapt_jinja"},
    "prompt-toolkit": {"prompt_toolkit.shortcuts.prompt": "libraries.prompt_toolkit:adapt"},
    "pydantic": {"pydantic": "libraries.pydantic:adapt"},
    "pydantic-settings": {"pydantic_settings": "libraries.pydantic_settings:adapt"},
    "python-decouple": {"decouple": "libraries.env_loaders:adapt_decouple"},
    "python-dotenv": {"dotenv.main": "libraries.env_loaders:adapt_dotenv"},
    "starlette": {"starlette.config": "libraries.env_loaders:adapt_starlette"},
    # Web frameworks, queues, and what checks their requests' credentials
    "celery": {"celery": "servers.celery:adapt"},
    "django": {
        "django.db.backends.base.base": "databases.django:adapt_connections",
        "django.utils.translation.trans_real": "libraries.caches:adapt_django_catalogs",
        "django.db.backends.base.features": "databases.django:adapt_features",
        "django.db.models": "databases.django:adapt_operations",
        "django.template.loaders.cached": "libraries.caches:adapt_django",
        **dict.fromkeys(
            (
                "django.contrib.auth.hashers",
                "django.core.signing",
                "django.middleware.csrf",
                "django.utils.crypto",
            ),
            _SIGNS,
        ),
    },
    "argon2-cffi": {"argon2": _SIGNS},
    "bcrypt": {"bcrypt": _SIGNS},
    "itsdangerous": {"itsdangerous": _SIGNS},
    "passlib": {"passlib.context": _SIGNS},
    "pwdlib": {"pwdlib": _SIGNS},
    "pyjwt": dict.fromkeys(("jwt.api_jws", "jwt.api_jwt"), _SIGNS),
    "python-jose": {"jose.jwt": _SIGNS},
    "werkzeug": {"werkzeug.security": _SIGNS},
    # Frameworks with adapters of their own
    "genai-prices": {"genai_prices.data_snapshot": "frameworks.pydantic_ai:adapt_prices"},
    "langchain-core": {"langchain_core": "frameworks.langchain.core:adapt"},
    "langgraph": {
        "langgraph.pregel": "frameworks.langchain.graphs:adapt",
        "langgraph.types": "frameworks.langchain.graphs:adapt_types",
    },
    "langgraph-checkpoint": {
        "langgraph.checkpoint.base": "frameworks.langchain.persistence:adapt_checkpointers",
        "langgraph.store.base": "frameworks.langchain.persistence:adapt_stores",
    },
    "langgraph-prebuilt": {"langgraph.prebuilt": "frameworks.langchain.graphs:adapt_prebuilt"},
    "langsmith": {"langsmith": "frameworks.langchain.langsmith:adapt"},
    "mcp": {"mcp": "frameworks.mcp.client:adapt"},
    "openai-agents": {"agents": "frameworks.openai_agents.agents:adapt"},
    "pydantic-ai-slim": {"pydantic_ai": "frameworks.pydantic_ai:adapt"},
    # Frameworks in the table of dispatch points
    "agent-framework-core": {"agent_framework": "frameworks.others.table:adapt"},
    "autogen-core": {"autogen_core": "frameworks.others.table:adapt"},
    "crewai": {"crewai": "frameworks.others.table:adapt"},
    "dspy": {"dspy": "frameworks.others.table:adapt"},
    "fastuuid": {"fastuuid": "frameworks.others.litellm:adapt_uuid"},
    "google-adk": {"google.adk": "frameworks.others.table:adapt"},
    "llama-index-core": {"llama_index.core": "frameworks.others.table:adapt"},
    "smolagents": {"smolagents": "frameworks.others.table:adapt"},
    "strands-agents": {"strands": "frameworks.others.table:adapt"},
}
# Clients with no tools and no native I/O. If the adapter of one does not fit, its sockets are captured.
WITH_FALLBACK = {
    *("aiohttp", "httpx", "httpx2", "urllib3", "websockets"),
    *("asyncpg", "celery", "django", "pymongo", "redis", "sqlalchemy"),
}
# By the protocol of a hosted run: what stands in for its server in a re-drive.
_HOSTS = {
    "asgi": "servers.asgi_replay",
    "celery": "servers.celery",
    "pytest": "servers.pytest_replay",
    "wsgi": "servers.wsgi",
}
_installing = _thread.allocate_lock()


def install(backend: str | None = None) -> Misfit | None:
    """Installs the hooks. Returns the mismatch that keeps an agent on this backend from running, if any."""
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
    from redrive.scheduler.runtimes import patches

    for_trio = registry.plan("trio", trio.__version__, _loading("stdlib.hooks:adapt_trio"), None)
    if isinstance(for_trio, Misfit):
        patches.do_without_trio(python, for_trio)
    registry.with_fallback.update(WITH_FALLBACK)
    hosting.protocols.update({name: _loading(f"{file}:agent_for") for name, file in _HOSTS.items()})
    for library, modules in LIBRARIES.items():
        for module, adapter in modules.items():
            registry.when_imported(module, library, _loading(adapter))
    registry.apply(*(each for each in (python, for_trio) if isinstance(each, Patch)))
    imports.adapt_loaded()
    return None, for_trio if isinstance(for_trio, Misfit) else None


def _loading(function: str) -> Callable[..., Any]:
    return lambda *args: pkgutil.resolve_name(f"redrive.adapters.{function}")(*args)
