"""Starts Python as a fork of a server that has done the imports, which are most of a short process's time.

A server is a stack of layers, each loaded by a fork of the server below: redrive, then its hooks if the
process is a command, then each slow library that the program imports first. So hooks and libraries meet in
the order of a cold start. All of pytest's workers share the servers. `REDRIVE_TEST_COLD=1` turns them off.
"""

import ast
import atexit
import contextlib
import fcntl
import hashlib
import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

from support import confined

_SERVER = Path(__file__).with_name("site-packages") / "warm_server.py"
# Each with the parts that it would load on first use. The slowest is first, so that more servers build on it.
_LIBRARIES = {
    "anthropic": "anthropic.resources",
    "openai": "openai.resources",
    "agents": "",
    "pydantic_ai": "",
    "langchain_core": "",
    "langchain_openai": "",
    "langgraph": "langgraph.graph",
    "mcp": "",
    "pytest": "",
    "boto3": "",
    "aiohttp": "",
    "httpx": "httpcore",
    "httpx2": "httpcore2",
    "requests": "",
    "urllib3": "",
    "numpy": "",
    "pydantic": "pydantic.main",
    "anyio": "anyio._backends._asyncio anyio._backends._trio",
    "structlog": "",
    "dotenv": "",
}
# The variables that a library may read as it is imported. Each set of values needs a server of its own.
_READ_AT_IMPORT = {
    "anthropic": ("ANTHROPIC_LOG",),
    "openai": ("OPENAI_LOG", "OPENAI_API_TYPE", "OPENAI_API_VERSION", "AZURE_"),
    "agents": ("OPENAI_AGENTS_",),
    "pydantic_ai": ("PYDANTIC_AI_", "LOGFIRE_"),
    **dict.fromkeys(("langsmith", "langchain_core", "langchain_openai", "langgraph"), ("LANGSMITH_",)),
}
# And those that are read as Python starts or as redrive is imported.
_READ_AT_START = re.compile("PYTHONHASHSEED|LANG|LC_.*|TMPDIR")
_FOLDER = "REDRIVE_TEST_SERVERS"


def _make_folder():
    """The servers end once nothing has `lifeline` open for writing, however this process ends."""
    folder, pid = tempfile.mkdtemp(prefix="redrive-warm-"), os.getpid()
    os.mkfifo(f"{folder}/lifeline")
    os.open(f"{folder}/lifeline", os.O_RDWR)
    Path(folder, "log").touch()
    # For a server that runs as another user. The folder keeps everyone else out.
    os.chmod(f"{folder}/log", 0o666)
    atexit.register(lambda: os.getpid() == pid and shutil.rmtree(folder))
    return folder


# pytest's first process makes it, and the workers inherit its name.
_folder = Path(os.environ.get(_FOLDER) or os.environ.setdefault(_FOLDER, _make_folder()))
HASH_SEED = str(zlib.crc32(bytes(_folder)))


def can_start(args, variables, options):
    """`variables` and `options` are what a test adds. Most would need a server for that test alone."""
    first = args[args[0] == "-P"]
    return (
        sys.platform == "linux"
        and not os.environ.get("REDRIVE_TEST_COLD")
        and (first in ("-m", "-c") or first.endswith(".py"))
        and not any(name.startswith(("PYTHON", "TMPDIR", "LD_")) for name in variables)
        and all(value is None or _allows(name, value) for name, value in options.items())
    )


def _allows(option, value):
    if option == "stdin":
        # A server's `sys.stdin` has learnt that it can seek.
        return hasattr(value, "seekable") and value.seekable() and not os.isatty(value.fileno())
    if option == "preexec_fn":
        # The server is started under it, and its forks inherit the limits.
        return value in (confined.as_in_a_container, confined.without_a_supervisor)
    return option in ("cwd", "pass_fds") or (option in ("stdout", "stderr") and value != subprocess.STDOUT)


def libraries_of(source, folder):
    """The slow ones that a program imports before all else, itself or through its modules in `folder`."""
    names, sources = set(), [source]
    for each in sources:
        new = set(_first_imports(each)) - names
        names |= new
        sources += [own.read_bytes() for name in new if (own := folder / f"{name}.py").is_file()]
    own = {each.stem for each in folder.iterdir()}
    return [name for name in _LIBRARIES if name in names - own]


def _first_imports(source):
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        for statement in ast.parse(source).body:
            match statement:
                case ast.Import(names):
                    yield from (each.name.partition(".")[0] for each in names)
                case ast.ImportFrom(str(module), level=0):
                    yield module.partition(".")[0]
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    return


class _Server(NamedTuple):
    has_safe_path: bool
    env: dict
    # The name of a function in support/confined.py, if any.
    confinement: str | None
    # With no hash seed in `env`, each family has a random one of its own.
    family: int
    # Each with the variables that it sees as it is loaded.
    layers: list


class Process(subprocess.Popen):
    """A `Popen` whose process is a server's child.

    `layers` are "hooks" and the names of libraries. `how` has the flags that warm_server.py looks at.
    """

    def __init__(self, args, layers, family, how, **options):
        self._layers, self._family, self._how = layers, family, how
        super().__init__(args, **options)

    def _execute_child(self, args, executable, preexec_fn, close_fds, pass_fds, cwd, env, *rest):
        stdin, _, _, stdout, _, stderr = pipes = rest[3:9]
        env = {name: os.fspath(env[name]) for name in sorted(env)}
        server = _Server(
            has_safe_path=args[1] == "-P",
            env={name: value for name, value in env.items() if _READ_AT_START.fullmatch(name)},
            confinement=preexec_fn and preexec_fn.__name__,
            family=self._family,
            layers=[_layer(name, env) for name in self._layers],
        )
        request = {"args": args[1:], "folder": str(cwd), "env": env, "numbers": [0, 1, 2, *pass_fds]}
        try:
            forked = _fork(server, request | self._how, [stdin, stdout, stderr, *pass_fds])
        finally:
            self._close_pipe_fds(*pipes)
        self._channel, self.pid = forked

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._channel, select.POLLIN)
            if not waiting.poll(None if timeout is None else max(timeout, 0) * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._channel:
                self.returncode = int(self._channel.recv(32))
        return self.returncode


def _layer(library, env):
    prefixes = _READ_AT_IMPORT.get(library.partition(".")[0], ())
    seen = {name: value for name, value in env.items() if name.startswith(prefixes)}
    return {"layer": f"{library} {_LIBRARIES.get(library, '')}".strip(), "env": seen}


def _fork(server, request, descriptors):
    """Gives the socket on which the fork's exit code will come, and its id."""
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        channel.connect(_address(server))
        socket.send_fds(channel, [json.dumps(request).encode()], descriptors)
        return channel, int(channel.recv(32))
    except (ConnectionError, ValueError) as error:
        channel.close()
        raise AssertionError(f"the server {server} has ended:\n{(_folder / 'log').read_text()}") from error


def _address(server):
    """Starts the server if no worker has. Requests wait at its socket until it is ready."""
    address = _folder / hashlib.sha256(repr(server).encode()).hexdigest()[:16]
    with open(address.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not address.exists():
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(str(address))
                listener.listen()
                _start(server, listener.fileno())
    return str(address)


def _start(server, listener):
    if server.layers:
        channel, _ = _fork(server._replace(layers=server.layers[:-1]), server.layers[-1], [listener])
        channel.close()
        return
    subprocess.run(
        [sys.executable, *["-P"] * server.has_safe_path, _SERVER, str(listener), _folder],
        # Python chooses how to buffer its streams by what they are at its start.
        stdin=subprocess.DEVNULL,
        capture_output=True,
        pass_fds=[listener],
        preexec_fn=server.confinement and getattr(confined, server.confinement),
        cwd="/",
        env=server.env,
        check=True,
    )
