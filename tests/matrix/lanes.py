"""The lanes of the matrix. A lane is one environment, and the tests that are run in it."""

import datetime

import attrs
from libraries import ADAPTED, DEVELOPMENT, EXERCISED_BY, EXTRAS, INSTALLED_AS, OPTIONAL, REQUIRED, agents

PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")


@attrs.frozen(kw_only=True)
class Lane:
    name: str
    python: str = PYTHONS[0]
    # The lane runs the tests of these libraries, and vouches for their versions if it passes.
    libraries: tuple[str, ...] = attrs.field(converter=tuple)
    other_tests: tuple[str, ...] = attrs.field(default=(), converter=tuple)
    # Parts of the names of tests that it leaves out.
    without: tuple[str, ...] = ()
    # Requirements that get their newest release, as far as the rest allow.
    newest: tuple[str, ...] = attrs.field(default=(), converter=tuple)
    # Requirements that get, with all that they need, what was newest on the day `as_of`.
    dated: tuple[str, ...] = attrs.field(default=(), converter=tuple)
    as_of: datetime.date | None = None
    # Whether redrive's own dependencies are at their declared lower bounds.
    is_lowest: bool = False
    extras: tuple[str, ...] = ()
    is_from_git: bool = False
    # How often each framework's example is recorded, if not as often as its test would.
    recordings: int | None = None
    can_run_whole_suite: bool = False

    def tests(self):
        own = [test for library in self.libraries for test in EXERCISED_BY[library]]
        return list(dict.fromkeys(["matrix/test_environment.py", *own, *self.other_tests]))


def _months_ago(months):
    today = datetime.date.today()
    year, month = divmod(today.year * 12 + today.month - 1 - months, 12)
    return datetime.date(year, month + 1, min(today.day, 28))


def _development(*names):
    """With the extras that the tests need, and without the lock's lower bounds."""
    return [f"{name}[{','.join(sorted(DEVELOPMENT[name].extras))}]".removesuffix("[]") for name in names]


_EVERYTHING = [
    *_development(*sorted(DEVELOPMENT.keys() - {"import-linter", "mypy", "redrive", "ruff"})),
    "loguru",
]
_DECLARED = [*REQUIRED, *OPTIONAL]
_HTTP_CLIENTS = ["aiohttp", "httpx", "requests", "urllib3"]
_FRAMEWORKS = [
    *("genai-prices", "langchain-core", "langgraph", "langgraph-checkpoint", "langgraph-prebuilt"),
    *("langsmith", "mcp", "openai-agents", "pydantic-ai-slim"),
]
# A new release of one of these can put a whole `.env` file in the log.
_ENV_LOADERS = ["django-environ", "environs", "pydantic-settings", "python-decouple", "python-dotenv"]
_OTHERS = [
    *("aiosqlite", "asyncpg", "jinja2", "loguru", "nest-asyncio", "numpy", "psycopg", "psycopg-pool"),
    *("grpcio", "protobuf", "psycopg2", "pydantic", "pydevd", "pymongo", "sqlalchemy", "uvloop"),
    *("redis", "websockets", *_ENV_LOADERS),
    *(
        "argon2-cffi",
        "bcrypt",
        "celery",
        "django",
        "itsdangerous",
        "passlib",
        "pwdlib",
        "pyjwt",
        "python-jose",
    ),
    "werkzeug",
]
_NATIVE_DRIVERS = ["chromadb", "curl-cffi", "duckdb"]
_SERVING = "serving/test_start.py::test_streaming_approval_handles_and_context"
_RENAMING = "misfits/test_private_names.py::test_without_a_name_the_agent_runs_and_replays_only_by_a_fallback"
_SOCKETS = ["stacks/test_sockets.py", "stacks/test_logins.py"]
_SPREAD = agents("*/queues_and_locks", "*/r1_identical_calls", "sync/entropy", "world/r13_memory_file")

# By the lane's name: the libraries that it vouches for, and what it installs.
_TABLE_FRAMEWORKS = {
    "agent-framework": (["agent-framework-core"], ["agent-framework-core", "agent-framework-openai"]),
    "autogen": (["autogen-core"], ["autogen-agentchat", "autogen-ext[openai]"]),
    "crewai": (["crewai"], ["crewai"]),
    "dspy": (["dspy"], ["dspy"]),
    "google-adk": (["google-adk"], ["google-adk", "litellm"]),
    "litellm": (["fastuuid", "litellm"], ["litellm"]),
    "llama-index": (["llama-index-core"], ["llama-index-core", "llama-index-llms-openai-like"]),
    "smolagents": (["smolagents"], ["smolagents[openai]"]),
    "strands": (["strands-agents"], ["strands-agents[openai]"]),
}
# Packages that are left out of a lane for an earlier day, when another package held their code.
_SPLIT_OFF = {"agent-framework-openai": datetime.date(2026, 4, 2)}


def _short_lanes():
    yield Lane(
        name="newest",
        python=PYTHONS[-1],
        newest=_EVERYTHING,
        extras=EXTRAS,
        libraries=["aiohttp", "anyio", "trio", "urllib3", *_FRAMEWORKS, *_ENV_LOADERS],
        other_tests=[
            *_SPREAD,
            *agents("http/sdks_on_asyncio", "threads/*pool"),
            _SERVING,
            "test_golden.py",
            "world/test_clocks.py",
            # They lean on the insides of asyncio, ssl and trio.
            f"{_SOCKETS[0]}::test_parallel_tasks_replay_with_the_server_up_and_then_stopped",
            f"{_SOCKETS[0]}::test_a_served_run_replays_whatever_its_hosts_loop",
            *agents("sync/mocked_clock", "asyncio/ordinary_results"),
        ],
        without=("command_line",),
        recordings=1,
    )
    yield Lane(
        name="lowest",
        is_lowest=True,
        newest=_development(
            *("boto3", "flask-cors", "httpx", "httpx2", "jsonschema", "moto", "nest-asyncio", "numpy"),
            *("pexpect", "playwright", "pydantic", "sqlalchemy", "uvloop"),
        ),
        extras=EXTRAS,
        libraries=[*_DECLARED, "importlib-metadata"],
        other_tests=[
            _SERVING,
            "serving/test_fidelity.py::test_runs_that_share_a_lock_all_finish_and_replay_alone",
        ],
        # These golden bundles log a semaphore that anyio did not have then.
        without=("served",),
    )


def _python_lanes():
    for python in PYTHONS:
        lane = Lane(
            name=python,
            python=python,
            newest=_EVERYTHING,
            extras=EXTRAS,
            libraries=[*_DECLARED, *_HTTP_CLIENTS, "httpx2", *_FRAMEWORKS, *_OTHERS],
            other_tests=["test_agents.py", "test_golden.py", "adapters/test_sdks.py", *_SOCKETS],
            can_run_whole_suite=True,
        )
        yield lane
        if python in (PYTHONS[0], *PYTHONS[-2:]):
            changes = {"is_from_git": True, "can_run_whole_suite": False, "recordings": 1}
            yield attrs.evolve(lane, name=f"git-{python}", libraries=_FRAMEWORKS, **changes)


def _older_lanes():
    for name, urllib3 in [("http-3y", "urllib3"), ("urllib3-1.26", "urllib3<2")]:
        yield Lane(
            name=name,
            dated=["aiohttp", "boto3", "httpx", "requests", urllib3],
            as_of=_months_ago(36),
            newest=["httpx2", "openai"],
            libraries=_HTTP_CLIENTS if urllib3 == "urllib3" else ["requests", "urllib3"],
            other_tests=agents("http/boto3_call"),
        )
    for months in (12, 6):
        yield Lane(
            name=f"libraries-{months}m",
            dated=[*(each for each in _EVERYTHING if each != "httpx2"), "opentelemetry-sdk"],
            as_of=_months_ago(months),
            libraries=[*_FRAMEWORKS, *_OTHERS],
            recordings=1,
        )


def _lanes_of_their_own():
    """For what is too large for the other environments, or cannot share one."""
    native = _NATIVE_DRIVERS, _NATIVE_DRIVERS
    day = _months_ago(12)
    for name, (libraries, packages) in {**_TABLE_FRAMEWORKS, "native": native}.items():
        # The lock lacks these libraries, so only here can their private names be taken away.
        renamed = [
            f"{_RENAMING}[{each}]" for each in libraries if each in ADAPTED and each not in INSTALLED_AS
        ]
        yield Lane(name=name, newest=packages, libraries=libraries, other_tests=renamed)
        dated = [each for each in packages if _SPLIT_OFF.get(each, day) <= day]
        yield Lane(name=f"{name}-12m", dated=dated, as_of=day, libraries=libraries)


LANES = {
    lane.name: lane for lane in (*_short_lanes(), *_python_lanes(), *_older_lanes(), *_lanes_of_their_own())
}
