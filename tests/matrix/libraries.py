"""The libraries whose versions matter to redrive, and the tests that exercise each."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from redrive.adapters.install import LIBRARIES, PYTHON

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
EXTRAS = ("otel", "s3")

_PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def _by_name(lines):
    """Those that hold on this machine."""
    here = [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate()]
    return {canonicalize_name(each.name): each for each in here}


REQUIRED = _by_name(_PYPROJECT["project"]["dependencies"])
OPTIONAL = _by_name(
    line for extra in EXTRAS for line in _PYPROJECT["project"]["optional-dependencies"][extra]
)
DEVELOPMENT = _by_name(_PYPROJECT["dependency-groups"]["dev"])
ADAPTED = [name for name in LIBRARIES if name != PYTHON]
# Those that come inside a package of another name.
INSTALLED_AS = {"psycopg2": "psycopg2-binary", "pydevd": "debugpy"}


def agents(*patterns):
    """The tests of the tiny agents that these patterns name, such as `http/*`."""
    found = [(pattern, sorted(TESTS.glob(f"agents/{pattern}.py"))) for pattern in patterns]
    if missing := [pattern for pattern, paths in found if not paths]:
        raise LookupError(f"there is no tiny agent {missing[0]}")
    paths = [path for _, paths in found for path in paths]
    return [f"test_agents.py::test_agent[{path.parent.name}/{path.stem}]" for path in paths]


def _table_agent(name):
    tests = "parallel_tools_replay", "a_tool_that_changes_a_global_is_reported_and_opening_it_cures_that"
    return [f"frameworks/test_table.py::test_{test}[{name}]" for test in tests]


_GUARD = "guard/test_verdicts.py"
_SHIPPING = ["keeping/test_ship.py"]
_SPANS = [
    "proof/test_spans.py::test_a_receiver_gets_the_spans_that_the_file_has",
    "proof/test_spans.py::test_a_failure_to_send_names_its_cause",
]
_TERMINAL = ["debug/test_terminal.py"]
_VIEWER = [
    "viewer/test_guards.py::test_only_its_own_page_with_the_token_is_answered",
    "viewer/test_guards.py::test_bad_questions_get_plain_answers",
]
_STORE = ["test_golden.py::test_a_golden_bundle_replays", "store/test_runs.py"]
_TRIO = [
    "scheduler/test_trio_contract.py",
    *agents("trio/nursery_start", "trio/worker_threads", "trio/timeouts_that_may_win"),
]
_LANGGRAPH = ["frameworks/test_langgraph.py"]
_PYDANTIC_AI = ["frameworks/test_pydantic_ai.py"]
_LOADERS = "secrets/test_environment.py::test_other_loaders"
_CHECKS = "hosting/test_credentials.py::test_the_outcome_of_a_check_is_logged"
_CHECKERS = {"argon2-cffi": "argon2", "passlib": "passlib.context", "pyjwt": "jwt", "python-jose": "jose.jwt"}
_POSTGRES = "world/test_databases.py::test_postgres"

# Each is a file under tests/, a test in it, or one case of that test. A dependency or an adapted library
# that is not here is in the table of versions all the same, as not tested.
EXERCISED_BY = {
    # What redrive itself uses
    "anyio": agents("*/*anyio*", "asyncio/threads", "asyncio/*timeouts*", "asyncio/r14_*"),
    "attrs": _STORE,
    "cbor2": [*_STORE, "store/test_codec_format.py"],
    "click": [f"cli/test_commands.py::test_{each}" for each in ("ls", "rm", "show_one_task_or_everything")],
    "cloudpickle": [
        f"{_GUARD}::test_a_result_keeps_its_class_though_the_caller_never_runs_the_agents_module"
    ],
    "cryptography": [
        "test_golden.py::test_a_signed_and_a_redacted_bundle_still_verify",
        "secrets/test_placeholders.py::test_so_does_one_that_had_loaded_the_library_before_its_run",
        "proof/test_signing.py::test_keygen_is_private_and_overwrites_nothing",
        "proof/test_signing.py::test_a_bad_key_is_warned_of_once_and_the_run_goes_on",
    ],
    "fsspec": _SHIPPING,
    "lmdb": _STORE,
    "opentelemetry-exporter-otlp-proto-http": _SPANS,
    "opentelemetry-sdk": [*_SPANS, *agents("threads/r17_exporters")],
    "outcome": _TRIO,
    "prompt-toolkit": [*_TERMINAL, "world/test_stdin.py::test_prompt_toolkit"],
    "rich": _TERMINAL,
    "s3fs": _SHIPPING,
    "starlette": [*_VIEWER, f"{_LOADERS}[starlette]"],
    "structlog": agents("sync/log_lines"),
    "system-calls": [
        "guard/test_copies.py",
        f"{_GUARD}::test_only_what_is_live_reaches_the_world_in_a_rerun",
    ],
    "trio": _TRIO,
    "uvicorn": _VIEWER,
    "zstandard": _STORE,
    # HTTP clients
    "aiohttp": [
        *agents("http/aiohttp_*"),
        "adapters/test_behaviours.py::test_a_client_behaves_as_it_does_unrecorded[aiohttp]",
        "adapters/test_clients.py::test_aiohttp_connects_uploads_and_fails_as_it_does_unrecorded",
    ],
    "httpx": [
        "adapters/test_httpx.py",
        "adapters/test_behaviours.py::test_a_client_behaves_as_it_does_unrecorded[httpx]",
    ],
    "httpx2": [
        "adapters/test_httpx.py",
        "adapters/test_behaviours.py::test_a_client_behaves_as_it_does_unrecorded[httpx2]",
    ],
    "requests": [*agents("http/*requests_*"), "adapters/test_clients.py"],
    "urllib3": [
        *agents("http/urllib3_*", "http/*requests_*"),
        "adapters/test_behaviours.py::test_a_client_behaves_as_it_does_unrecorded[requests]",
        "adapters/test_clients.py::test_urllib3_streams_and_ends_a_body_as_it_does_unrecorded",
    ],
    # Databases, native drivers and the like
    "aiosqlite": agents("world/aiosqlite_queries"),
    "asyncpg": [f"{_POSTGRES}[asyncpg_direct]", f"{_POSTGRES}[asyncpg_pools]"],
    "psycopg": [f"{_POSTGRES}[psycopg_direct]"],
    "psycopg2": [f"{_POSTGRES}[psycopg2_direct]"],
    "sqlalchemy": [
        "stacks/test_sqlalchemy.py",
        "world/test_library_state.py::test_sqlalchemy_makes_indexes_and_keys_in_one_order",
    ],
    "psycopg-pool": [f"{_POSTGRES}[psycopg_pools]"],
    **{name: ["world/test_native_drivers.py"] for name in ("chromadb", "curl-cffi", "duckdb")},
    "grpcio": ["stacks/test_grpc.py"],
    "protobuf": ["stacks/test_grpc.py"],
    "redis": ["stacks/test_redis.py"],
    "websockets": ["stacks/test_websockets.py"],
    "pymongo": ["stacks/test_mongodb.py"],
    "importlib-metadata": agents("threads/r17_exporters"),
    "jinja2": ["world/test_before_the_run.py::test_what_an_earlier_run_left_in_a_cache"],
    "loguru": ["matrix/test_loguru.py"],
    "nest-asyncio": ["scheduler/test_nested_loops.py"],
    "numpy": agents("world/numpy_*"),
    "pydantic": [
        "store/test_codec_pydantic.py",
        "world/test_library_state.py::test_pydantics_clock_replays_once_the_moment_has_passed",
    ],
    "pydantic-settings": [
        "world/test_before_the_run.py::test_settings_classes_replay_without_their_variables",
        f"{_LOADERS}[pydantic-settings]",
    ],
    "pydevd": ["debug/test_ide.py"],
    "python-dotenv": [
        "world/test_files.py::test_a_dotenv_file_keeps_no_short_password_webhook_or_connection_key",
        "secrets/test_environment.py::test_python_dotenv",
    ],
    **{name: [f"{_LOADERS}[{name}]"] for name in ("django-environ", "environs", "python-decouple")},
    "uvloop": [
        *agents("asyncio/asks_for_uvloop"),
        "serving/test_start.py::test_streaming_approval_handles_and_context",
    ],
    # Servers
    "celery": ["hosting/test_controls.py::test_celery_tasks_have_runs_that_name_their_sender"],
    "django": ["hosting/test_services.py::test_django"],
    "werkzeug": ["hosting/test_services.py::test_flask_on_threads_of_two_workers"],
    **{name: [f"{_CHECKS}[{name}]"] for name in ("bcrypt", "itsdangerous", "pwdlib")},
    **{name: [f"{_CHECKS}[{module}]"] for name, module in _CHECKERS.items()},
    # Frameworks
    "genai-prices": _PYDANTIC_AI,
    "langchain-core": _LANGGRAPH,
    "langgraph": _LANGGRAPH,
    "langgraph-checkpoint": _LANGGRAPH,
    "langgraph-prebuilt": _LANGGRAPH,
    "langsmith": _LANGGRAPH,
    "mcp": ["frameworks/test_mcp.py"],
    "openai-agents": ["frameworks/test_openai_agents.py"],
    "pydantic-ai-slim": _PYDANTIC_AI,
    # Frameworks in the table of dispatch points
    "agent-framework-core": [
        *_table_agent("agent_framework"),
        "frameworks/test_table.py::test_what_a_tool_does_through_its_context_is_replayed_or_reported",
    ],
    "autogen-core": _table_agent("autogen"),
    "crewai": _table_agent("crewai"),
    "dspy": _table_agent("dspy"),
    "fastuuid": _table_agent("litellm"),
    "google-adk": _table_agent("google_adk"),
    "litellm": _table_agent("litellm"),
    "llama-index-core": [
        *_table_agent("llama_index"),
        "frameworks/test_table.py::test_a_change_to_a_context_that_cannot_be_logged_is_reported",
    ],
    "smolagents": _table_agent("smolagents"),
    "strands-agents": _table_agent("strands"),
}
