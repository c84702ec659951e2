"""The debugger's fork server: how it is started, and what each of its forks does. It never runs the agent."""

import ast
import contextlib
import functools
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection

import attrs

from redrive.engine.debug.driver import Driver
from redrive.engine.debug.positions import Failed
from redrive.engine.debug.replay_process import SharedProgress
from redrive.engine.processes.child import enter_guard, fork_handlers
from redrive.engine.processes.fork_server import ForkServer, Hooks, serve
from redrive.engine.processes.guarded import GuardOptions
from redrive.engine.processes.interpreters import is_seed
from redrive.engine.program import process_state
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.remote.refs import Remote
from redrive.store.runs import Store
from redrive.store.system import python_command


@attrs.frozen
class Job:
    """What a new interpreter needs in order to open the run and re-drive it."""

    # An id in `options.store`, or a bundle's path or URL.
    run: str
    options: Options
    hooks: Hooks


def start(job: Job, setup: ReplaySetup) -> ForkServer:
    """Starts the server in a new interpreter, which has the recorded hash seed and nothing of the host's.

    An agent that exists only in the host's memory needs a fork of the host instead.
    """
    if not setup.is_fresh or job.options.agent:
        return ForkServer(lambda pipe: _serve(job, setup, pipe))

    def become(pipe: Connection) -> None:
        seed = setup.recording.start.hash_seed or ""
        if isinstance(job.run, Remote):
            job.run.hand_on()
        environment = {**os.environ, "PYTHONIOENCODING": "utf-8"}
        # Every re-drive of a session must loop over a set in the same order, be it known or not.
        environment["PYTHONHASHSEED"] = seed if is_seed(seed) else "0"
        os.set_inheritable(pipe.fileno(), True)
        os.execve(sys.executable, python_command(main, pipe.fileno()), environment)

    server = ForkServer(become, later=(terms := GuardOptions()))
    server.pipe.send((job, terms))
    return server


def main() -> None:
    pipe = Connection(int(sys.argv[1]))
    job, terms = pipe.recv()
    if isinstance(job.run, Remote):
        job.run.take_back()
    setup = ReplaySetup(Store(job.options.store).open(job.run), job.options)
    enter_guard(terms)
    _serve(job, setup, pipe)


def imported_at_the_top(setup: ReplaySetup) -> Iterator[str]:
    """The modules that the agent's sources import at their top level."""
    for source in setup.recording.sources.values():
        with (
            contextlib.suppress(SyntaxError, ValueError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            for node in ast.parse(source["text"]).body:
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    yield node.module


def _serve(job: Job, setup: ReplaySetup, pipe: Connection) -> None:
    start = setup.recording.start
    # Before the server freezes the garbage collector's lists.
    fork_handlers()
    with process_state.restored(start, codec.decode(start.environment)):
        serve(pipe, setup, job.hooks, functools.partial(_drive, job, setup))


def _drive(job: Job, setup: ReplaySetup, pipe: Connection, descriptor: int) -> None:
    progress = SharedProgress(descriptor)
    # The session is the debugger here.
    sys.breakpointhook = lambda *args, **kwargs: None
    # An alarm that the agent sets would ring while it stands still. One that did ring is in the log.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    sys.meta_path.insert(0, progress)
    try:
        with job.hooks():
            Driver(setup, pipe, progress).drive()
    except RedriveError as error:
        pipe.send(Failed(str(error), -1))
    except BaseException:
        pipe.send(Failed(f"The re-drive failed:\n{traceback.format_exc()}", progress.reached))
