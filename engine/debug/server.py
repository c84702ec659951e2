"""A process with the agent's libraries loaded, which forks each re-drive. It runs none of the agent."""

import ast
import contextlib
import gc
import json
import os
import posix
import signal
import socket
import sys
import traceback
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import attrs

from redrive.engine.debug.driver import Driver
from redrive.engine.debug.positions import Failed
from redrive.engine.debug.replay_process import SharedProgress
from redrive.engine.explore.forks import preload
from redrive.engine.explore.job import Hooks
from redrive.engine.processes.child import Child, end_with_all_forks, enter_guard
from redrive.engine.processes.forking import fork_handlers
from redrive.engine.processes.guarded import Terms
from redrive.engine.processes.interpreters import is_seed
from redrive.engine.program import process_state
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.remote.download import Remote
from redrive.store.runs import Store

_MAIN = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as it; it.main()"


@attrs.frozen
class Job:
    # An id in `options.store`, or a bundle's path or URL.
    run: str
    options: Options
    hooks: Hooks


def start(job: Job, stage: ReplaySetup) -> Child:
    """A new interpreter, so that it has the recorded hash seed and nothing of the host's.

    An agent that exists only in the host's memory needs a fork of the host.
    """
    if not stage.is_fresh or job.options.agent:
        return Child(lambda pipe: _serve(job, stage, pipe))

    def become(pipe: Connection) -> None:
        seed = stage.recording.start.data["hash_seed"]
        if isinstance(job.run, Remote):
            job.run.hand_on()
        environment = {**os.environ, "PYTHONIOENCODING": "utf-8"}
        # Every re-drive of a session must loop over a set in the same order, be it known or not.
        environment["PYTHONHASHSEED"] = seed if is_seed(seed) else "0"
        os.set_inheritable(pipe.fileno(), True)
        path = json.dumps([os.path.abspath(each) for each in sys.path if isinstance(each, str)])
        flags = ["-P", *["-O"] * sys.flags.optimize, *["-B"] * sys.dont_write_bytecode]
        os.execve(
            sys.executable, [sys.executable, *flags, "-c", _MAIN, path, str(pipe.fileno())], environment
        )

    child = Child(become, later=(terms := Terms()))
    child.pipe.send((job, terms))
    return child


def main() -> None:
    pipe = Connection(int(sys.argv[2]))
    job, terms = pipe.recv()
    if isinstance(job.run, Remote):
        job.run.take_back()
    stage = ReplaySetup(Store(job.options.store).open(job.run), job.options)
    enter_guard(terms)
    _serve(job, stage, pipe)


def imported_at_the_top(stage: ReplaySetup) -> Iterator[str]:
    for source in stage.recording.sources.values():
        with (
            contextlib.suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            for node in ast.parse(source["text"]).body:
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    yield node.module


def _serve(job: Job, stage: ReplaySetup, pipe: Connection) -> None:
    start = stage.recording.start.data
    channel = socket.socket(fileno=os.dup(pipe.fileno()))
    fork_handlers()
    children: dict[int, int] = {}
    dying: list[int] = []
    with (
        process_state.restored(start, codec.decode(start["environment"])),
        contextlib.suppress(EOFError, OSError),
    ):
        while True:
            request, *args = pipe.recv()
            if request == "load":
                preload(stage, job.hooks, args[0])
                # Or the collector would touch, and so copy, every page in every fork.
                gc.freeze()
            elif request == "start":
                descriptors = socket.recv_fds(channel, 1, 2)[1]
                children[args[0]] = _fork(job, stage, descriptors, (pipe, channel))
            elif request == "signal":
                os.kill(children[args[0]], args[1])
            elif request == "end":
                os.kill(pid := children.pop(args[0]), signal.SIGKILL)
                dying.append(pid)
            elif request == "autopsy":
                pipe.send(os.waitstatus_to_exitcode(os.waitpid(children.pop(args[0]), 0)[1]))
            dying = [pid for pid in dying if not os.waitpid(pid, os.WNOHANG)[0]]
    end_with_all_forks()


def _fork(job: Job, stage: ReplaySetup, descriptors: list[int], servers: tuple[Any, ...]) -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        for each in servers:
            each.close()
        _drive(job, stage, Connection(descriptors[0]), SharedProgress(descriptors[1]))
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _drive(job: Job, stage: ReplaySetup, pipe: Connection, bulletin: SharedProgress) -> NoReturn:
    bulletin.begin()
    # The session is the debugger here.
    sys.breakpointhook = lambda *args, **kwargs: None
    # An alarm that the agent sets would ring while it stands still. One that did ring is in the log.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    sys.meta_path.insert(0, bulletin)
    try:
        with job.hooks():
            Driver(stage, pipe, bulletin).drive()
    except RedriveError as error:
        pipe.send(Failed(str(error), -1))
    except BaseException:
        pipe.send(Failed(f"The re-drive failed:\n{traceback.format_exc()}", bulletin.reached))
    finally:
        posix._exit(0)
