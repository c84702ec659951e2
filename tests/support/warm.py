"""Runs a command in a fork of a process that has imported redrive, which is most of a short command's time.

No hook is in place there, and none of the agent's libraries is loaded. `REDRIVE_TEST_COLD=1` turns it off.
"""

import atexit
import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

_SERVER = Path(__file__).with_name("site-packages") / "warm_server.py"
# These are read as Python starts or as redrive is imported, so each set of them needs a server of its own.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TMPDIR", "HOME")
_servers = {}
_lock = threading.Lock()


def can_run(env):
    """`env` is what a test adds. Such a variable would need a server for that test alone."""
    is_unusual = any(name.startswith(("PYTHON", "TMPDIR", "HOME", "LD_")) for name in env)
    return sys.platform == "linux" and not (
        is_unusual or os.environ.get("REDRIVE_TEST_COLD") or _lock.locked()
    )


def run(args, folder, env, timeout):
    """Gives the exit code, the output and the error output."""
    env = {name: os.fspath(value) for name, value in env.items()}
    early = frozenset(each for each in env.items() if each[0].startswith(_READ_AT_START))
    with _lock:
        server = _servers.pop(early, None) or _Server(dict(early))
        try:
            done = server.run({"args": list(map(str, args)), "folder": str(folder), "env": env}, timeout)
        except BaseException:
            server.close()
            raise
        _servers[early] = server
    return done


class _Server:
    def __init__(self, env):
        self._channel, theirs = socket.socketpair()
        self._answers = self._channel.makefile()
        with theirs:
            # Python chooses how to buffer its streams by what they are at its start.
            self._process = subprocess.Popen(
                [sys.executable, "-P", _SERVER, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env=env,
            )

    def run(self, request, timeout):
        deadline = time.monotonic() + timeout
        ours, theirs = zip(os.pipe(), os.pipe(), strict=True)
        try:
            try:
                socket.send_fds(self._channel, [b"!"], theirs)
                self._channel.sendall(json.dumps(request).encode() + b"\n")
            finally:
                for each in theirs:
                    os.close(each)
            pid = self._answer(deadline)
            try:
                outputs = _read_to_the_end(ours, deadline)
                return self._answer(deadline), *outputs
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                raise
        finally:
            for each in ours:
                os.close(each)

    def _answer(self, deadline):
        self._channel.settimeout(max(deadline - time.monotonic(), 0.001))
        line = self._answers.readline()
        assert line, f"the server has ended:\n{self._process.stderr.read().decode()}"
        return int(line)

    def close(self):
        self._channel.shutdown(socket.SHUT_RDWR)
        with self._process, self._channel, self._answers:
            pass


def _read_to_the_end(pipes, deadline):
    read = {pipe: bytearray() for pipe in pipes}
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            if (left := deadline - time.monotonic()) < 0:
                raise TimeoutError(f"the command has not ended, and has printed {list(read.values())}")
            for key, _ in selector.select(left):
                read[key.fd] += (data := os.read(key.fd, 1 << 16))
                if not data:
                    selector.unregister(key.fd)
    texts = (each.decode(errors="surrogateescape") for each in read.values())
    return [text.replace("\r\n", "\n").replace("\r", "\n") for text in texts]


@atexit.register
def _close_all():
    while _servers:
        _servers.popitem()[1].close()


os.register_at_fork(after_in_child=_servers.clear)
