"""Sets up a run whose source is a log, drives it, and gives the verdict."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from redrive.engine import entry as entries
from redrive.engine import named_tools, project, script, surroundings
from redrive.engine.answers import Answer
from redrive.engine.capture import Capture
from redrive.engine.divergence import Diverged, Stopped
from redrive.engine.run import ActiveRun
from redrive.engine.secrets import Secrets
from redrive.engine.sources.judge import Judge
from redrive.engine.sources.recording import Recording
from redrive.engine.sources.replay import Replay
from redrive.scheduler.runtimes.threads import threads_of
from redrive.scheduler.stacks import Origin, origin_of
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.log import Log

# Seconds for a stopped thread to unwind.
_UNWINDING = 1.0


@attrs.frozen
class Options:
    # How a command line names this run.
    ref: str
    agent: entries.Agent | None = None
    strict: bool = False
    as_recorded: bool = False
    trust: bool = False
    secrets: Sequence[str] = ()
    # Whether the process is the replay's own, to change folder in.
    owns_process: bool = False
    store: str = "."


@attrs.frozen
class Verdict:
    recording: Recording
    judge: Judge
    ending: Answer

    def notes(self) -> list[str]:
        """What the user should know of a replay that held."""
        judge, recording = self.judge, self.recording
        notes = [f"Changed since the recording: {', '.join(judge.changed)}"] if judge.changed else []
        notes += [
            *judge.output_notes(),
            *(f"When recorded, {text}" for text in recording.memory),
            *(f"Not in the recording: {line}" for line in judge.unmatched_reads()),
        ]
        if recording.deadlock:
            notes.append(f"The recording was in a deadlock:\n{recording.deadlock}")
        if judge.cut_short:
            gap = recording.log.gap
            unended = "is still being made" if recording.log.active else "is incomplete"
            why = unended if gap is None else "has a gap"
            notes.append(
                f"The recording {why}, and was replayed as far as it goes{f': {gap}' if gap else '.'}"
            )
        for call in recording.in_doubt:
            notes.append(
                f"In doubt: the write {call.data['name']} at event {call.seq} began, and has no result."
            )
        return notes


def replay(log: Log, options: Options) -> Verdict:
    recording, start = Recording(log), log.start.data
    folder = _folder(recording, options.store)
    _check_trust(recording, folder, options)
    secrets = Secrets(options.secrets)
    secrets.learn_environment(os.environ)
    changed = [] if options.as_recorded else project.changed_files(recording.sources, folder, secrets)
    if options.agent and entries.name_of(options.agent) != start["entry"].get("name"):
        changed.append("the agent itself")
    judge = Judge(recording, changed, options.ref, strict=options.strict)
    source = Replay(recording, judge)
    run = ActiveRun(source, source, secrets)
    run.id, run.capture = log.id, Capture.from_start(start)
    run.folders = [folder, start["folder"]]
    with contextlib.ExitStack() as stack:
        stack.enter_context(surroundings.restored(start, codec.decode(start["environment"])))
        stack.enter_context(_own_interpreter_state(folder if options.owns_process else None))
        if options.as_recorded or (start["entry"]["kind"] != "function" and not options.agent):
            stack.enter_context(project.imported_afresh(recording.sources))
        if options.as_recorded:
            stack.enter_context(project.as_recorded(recording.sources, folder))
        agent = _agent(run, recording, folder, options)
        named_tools.wrap_in_loaded(run.capture.tools)
        run.capture.mute_loaded()
        ending = run.drive(agent)
        for thread in threads_of(run.scheduler):
            thread.join(_UNWINDING)
    # Ctrl-C, or a closed pipe.
    if not isinstance(run.scheduler.stopped_by, Diverged | Stopped | None):
        raise run.scheduler.stopped_by
    # Ctrl-C that lands in the agent's own code looks like its error.
    if judge.divergence and isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    return Verdict(recording, judge, ending)


def _folder(recording: Recording, store: str) -> str:
    """The first with the agent's file: here, as in another checkout; where it was recorded; by its store."""
    start = recording.start.data
    paths = [start["entry"].get("path"), *(source["path"] for source in recording.sources.values())]
    inside = next((path for path in paths if path and not os.path.isabs(path)), None)
    folders: list[str] = [os.getcwd(), start["folder"], os.path.dirname(os.path.abspath(store))]
    found = (folder for folder in folders if inside and os.path.exists(os.path.join(folder, inside)))
    return next(found, folders[os.path.isdir(start["folder"])])


def _check_trust(recording: Recording, folder: str, options: Options) -> None:
    """Whoever made a bundle chose its sources, and also what it names as its agent."""
    entry, run = recording.start.data["entry"], recording.id
    if not recording.log.imported or options.trust:
        return
    if options.as_recorded:
        raise RedriveError(
            f"Run {run} came from a bundle, whose code could do anything: add --trust to run it."
        )
    name = entry.get("module", "__main__")
    file = os.path.join(folder, entry["path"] or "") if name == "__main__" else project.installed_file(name)
    if file and origin_of(file) is not Origin.PROJECT and not options.agent:
        what = file if name == "__main__" else name
        raise RedriveError(
            f"Run {run} came from a bundle, and its agent {what} is not your own: add --trust to run it."
        )


def _agent(run: ActiveRun, recording: Recording, folder: str, options: Options) -> Callable[[], Any]:
    start = recording.start.data
    entry = start["entry"]
    if entry["kind"] == "function":
        agent = options.agent or entries.find(entry, start["seed"], folder, fresh=options.as_recorded)
        if options.agent:
            entries.adopt_as_main(agent, entry)
        match codec.decode(start["args"], imports=True):
            case {"args": list(), "kwargs": dict()} as recorded:
                agent, arguments = entries.stand_in(agent, entry, recorded)
                return functools.partial(entries.start, agent, arguments, entry["backend"])
        raise RedriveError(f"Run {run.id} is damaged: event 0 (start) has no valid 'args'.")
    if options.agent:
        return functools.partial(entries.start, options.agent, {"args": [], "kwargs": {}}, "trio")
    source: str | bytes = b""
    if entry["kind"] == "script":
        file = os.path.join(folder, entry["path"])
        if not options.as_recorded and not os.path.exists(file):
            raise RedriveError(
                f"The script {file} is gone. To run it as it was: {recording.as_recorded(options.ref)}"
            )
        kept = recording.sources.get("__main__")
        source = kept["text"] if options.as_recorded and kept else script.script_bytes(file)
    return functools.partial(script.run_as_main, run, entry, codec.decode(start["args"]), folder, source)


@contextlib.contextmanager
def _own_interpreter_state(folder: str | None) -> Iterator[None]:
    main, argv, path = sys.modules["__main__"], sys.argv, sys.path[:]
    try:
        with contextlib.chdir(folder) if folder else contextlib.nullcontext():
            yield
    finally:
        sys.modules["__main__"], sys.argv, sys.path[:] = main, argv, path
