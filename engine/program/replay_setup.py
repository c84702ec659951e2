"""Prepares any run that follows a recording: finds the agent's code, and restores the process as it was."""

import contextlib
import contextvars
import copy
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from redrive.engine.child_inputs import changes
from redrive.engine.guard import notices
from redrive.engine.logs.history import title_of
from redrive.engine.logs.recording import Recording
from redrive.engine.program import entry as entries
from redrive.engine.program import hosting, process_state, script, served_agent, todays_files, trust
from redrive.engine.program.served_agent import as_text
from redrive.engine.run import caller_context, isolation, project
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.import_reads import ImportReads
from redrive.engine.run.journal import Journal
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.tools import handles, named_tools
from redrive.engine.variables.state import environment
from redrive.scheduler.origins import adopt
from redrive.scheduler.patching import registry
from redrive.scheduler.runtimes.threads.threads import threads_of
from redrive.scheduler.task import here
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded, FunctionEntry, Hosted, ScriptEntry
from redrive.store.log import Log
from redrive.store.runs import DEFAULT_FOLDER

# Seconds for a stopped thread to unwind.
_UNWINDING = 1.0


@attrs.frozen
class Options:
    """The caller's choices for a run that follows a recording."""

    # How a command line names this run.
    ref: str
    agent: entries.Agent | None = None
    strict: bool = False
    as_recorded: bool = False
    trust: bool = False
    secrets: Sequence[str] = ()
    # Whether the process is the run's own, to change folder in and to import the agent's module anew.
    owns_process: bool = False
    store: str = "."
    # Whether variables that are set keep the values that they have now.
    todays_variables: bool = False
    # For a run that goes on in the world, and so needs the keys in today's files.
    learn_keys: bool = False
    # The real ones, in place of stand-ins.
    handles: Mapping[str, Any] = attrs.Factory(dict)
    # Whether what a served agent yields goes to standard output.
    shows_yields: bool = False


class ReplaySetup:
    """Checks that a recording may be followed here, and prepares each run that follows it."""

    def __init__(self, log: Log, options: Options) -> None:
        self.recording, self.options = Recording(log), options
        if misfit := next((each for each in self.recording.flaws if each.misfit is not None), None):
            raise RedriveError(
                f"Run {log.id} cannot be re-driven, since tools that its log lacks would run for real. "
                f"When it was recorded, {misfit.text}. Then record it again."
            )
        self.folder = folder_of(self.recording, options.store)
        _check_trust(self.recording, self.folder, options)
        adopt(log.start.own_packages)
        self.secrets = Secrets(options.secrets, self.recording.register)
        self.secrets.learn_environment(environment())
        if options.learn_keys:
            trusted = options.trust or not log.imported
            todays_files.learn_keys(self.recording, self.folder, self.secrets, trusted=trusted)
        entry = log.start.entry
        function = entry if isinstance(entry, FunctionEntry) else None
        self.changed = (
            []
            if options.as_recorded
            else project.changed_files(
                self.recording.sources, self.folder, self.secrets, is_script=not function
            )
        )
        if options.agent and not (function and function.name in entries.names_of(options.agent)):
            self.changed.append("the agent itself")
        self.recording.register.is_unedited = not self.changed
        can_import = not function or bool(options.owns_process and function.importable and function.path)
        # Whether each run gets its own copies of the project's modules.
        self.is_fresh = options.as_recorded or (can_import and not options.agent)

    @functools.cached_property
    def file_notes(self) -> list[str]:
        if self.options.as_recorded:
            return []
        read = todays_files.notes(self.recording, self.folder, self.options.ref)
        return [*read, *changes.notes(self.recording, self.folder)]

    def _with_keys(self, encoded: Encoded) -> Encoded:
        """Refills placeholders for a run that goes live, which would otherwise send them as secrets."""
        return self.secrets.refill(encoded) if self.options.learn_keys else self.secrets.as_replayed(encoded)

    def import_reads(self, journal: Journal | None = None) -> ImportReads:
        """Gives libraries what they read when the recording imported them."""
        journal, is_today = journal or Journal(self.secrets), self.options.todays_variables
        return ImportReads(self.secrets, journal, self.recording.imports, self._with_keys, is_today)

    def prepare(self, run: ActiveRun) -> None:
        """Sets up `run` as recorded."""
        recording, options, start = self.recording, self.options, self.recording.start
        run.id = recording.id
        run.take_start(start)
        run.loaded_before |= recording.loaded_by_others
        run.variables.recorded, run.variables.are_todays = recording.settings, options.learn_keys
        run.import_reads = self.import_reads(run.journal)
        run.before_end.append(lambda run: run.import_reads.log_the_rest())
        run.encoder.may_leave_out |= bool(recording.unchecked)
        run.files.folders, run.files.decisions = [self.folder, start.folder], recording.file_decisions
        run.waits, run.scheduler.shares_process = recording.waits, bool(recording.waits)
        run.scheduler.watchdog.recorded = recording.overstays

    @contextlib.contextmanager
    def set_for(self, run: ActiveRun, follow: "Follow") -> Iterator[Callable[[], Any]]:
        """Sets up `run` and the process as recorded, and gives the agent for `run` to drive."""
        recording, options, start = self.recording, self.options, self.recording.start
        self.prepare(run)
        notices.begin_drive()
        with contextlib.ExitStack() as stack:
            stack.enter_context(_refusing_misfits(run))
            if options.shows_yields:
                stack.enter_context(_showing_yields(run))
            variables = {
                name: value
                for each in recording.variables
                for name, value in codec.decode(self._with_keys(each)).items()
            }
            todays = {
                name: value
                for name, value in environment().items()
                if options.todays_variables and name in variables and not process_state.is_native(name)
            }
            stack.enter_context(process_state.restored(start, variables | todays))
            stack.enter_context(_own_interpreter_state(self.folder if options.owns_process else None))
            if recording.log.imported and not options.trust:
                stack.enter_context(trust.guarding_imports(recording.sources))
            if self.is_fresh:
                stack.enter_context(project.imported_afresh(recording.sources))
            if options.as_recorded:
                stack.enter_context(project.as_recorded(recording.sources, self.folder))
            stack.callback(isolation.loading_for.reset, isolation.loading_for.set(run))
            with _naming_refusals():
                agent = self._agent(run, follow)
            named_tools.wrap_in_loaded(run.capture.tools)
            run.capture.mute_loaded()
            run.raise_if_stopped()
            with notices.during(notices.Phase.RUN):
                yield agent
            for thread in threads_of(run.scheduler):
                thread.join(_UNWINDING)

    def _agent(self, run: ActiveRun, follow: "Follow") -> Callable[[], Any]:
        recording, options, folder = self.recording, self.options, self.folder
        start, entry = recording.start, recording.start.entry
        if isinstance(entry, FunctionEntry) and entry.hosted:
            return self._hosted_agent(run, entry, entry.hosted, follow)
        if isinstance(entry, FunctionEntry):
            agent = options.agent or entries.find(entry, start.seed, folder, fresh=self.is_fresh)
            if options.agent:
                entries.adopt_as_main(agent, entry)
            # Its module may have loaded a .env file.
            run.secrets.learn_environment(environment())
            return self._with_arguments(run, entry, agent, self._arguments())
        if options.agent:
            return functools.partial(entries.start, options.agent, "trio")
        source: str | bytes = b""
        if isinstance(entry, ScriptEntry):
            file = os.path.join(folder, entry.path)
            if not options.as_recorded and not os.path.exists(file):
                raise RedriveError(
                    f"The script {file} is gone. To run it as it was: {recording.as_recorded(options.ref)}"
                )
            kept = recording.sources.get("__main__")
            source = kept["text"] if options.as_recorded and kept else script.script_bytes(file)
        argv = codec.decode(self._with_keys(start.args))
        return functools.partial(script.run_as_main, run, entry.data, argv, folder, source)

    def _arguments(self) -> Any:
        match codec.decode(self._with_keys(self.recording.start.args), imports=True):
            case {"args": list(), "kwargs": dict()} as recorded:
                return recorded
        raise RedriveError(f"Run {self.recording.id} is damaged: event 0 (start) has no valid 'args'.")

    def _hosted_agent(
        self, run: ActiveRun, entry: FunctionEntry, hosted: Hosted, follow: "Follow"
    ) -> Callable[[], Any]:
        startups = {title_of(each.start): each for each in self.recording.startups}

        def follow_next(title: str, drive: hosting.Drive) -> bool:
            if title not in startups:
                return False
            setup = copy.copy(self)
            setup.recording = startups.pop(title)
            with notices.during(notices.Phase.RUN), _output_aside(self.options.owns_process):
                follow(setup, drive)
            return True

        def import_app() -> Any:
            return hosting.built(entries.load(entry, self.folder, fresh=self.is_fresh), hosted)

        def load() -> Any:
            if here.task:
                return import_app()
            apps: list[Any] = []
            if follow_next("import", lambda run: run.drive(lambda: apps.append(import_app()))):
                return self.options.agent or apps[0]
            found = self.options.agent or entries.find(
                entry, self.recording.start.seed, self.folder, fresh=self.is_fresh
            )
            with isolation.while_loading():
                return self.options.agent or hosting.built(found, hosted)

        def only_import() -> None:
            load()

        if hosted.stage == "import":
            return only_import
        host = hosting.Host(run, entry, hosted, self._arguments()["args"], self.folder, load, follow_next)
        return hosting.protocols[hosted.protocol](host)

    def _with_arguments(
        self, run: ActiveRun, entry: FunctionEntry, agent: entries.Agent, recorded: Any
    ) -> Callable[[], Any]:
        """`agent` with its recorded arguments, handles and context variables."""
        given, trace = self.options.handles, self.recording.start.trace
        agent, arguments = entries.stand_in(agent, entry, recorded)
        run.encoder.by_type.adopt(recorded, arguments)
        for name in given.keys() - entry.handles.keys() - arguments["kwargs"].keys():
            raise RedriveError(f"Run {run.id} had no handle {name!r}.")
        keywords = arguments["kwargs"] | handles.adopt(run, entry.handles, given)
        call = functools.partial(agent, *arguments["args"], **keywords)
        context = contextvars.copy_context()
        context.run(caller_context.restore, recorded.get("context", {}), trace.data if trace else None)
        if not entry.served:
            return functools.partial(context.run, entries.start, call, entry.backend)
        backend = entry.backend if entry.served.is_async else None
        name = entry.name.rpartition(".")[2]
        return functools.partial(context.run, served_agent.on_this_thread, name, call, run, backend)


# Makes a run that follows a start-up's recording, has it driven, and raises if it strayed.
Follow = Callable[[ReplaySetup, hosting.Drive], None]


@contextlib.contextmanager
def _output_aside(owns_process: bool) -> Iterator[None]:
    """Sends standard output to standard error: what a start-up prints is no part of the request's."""
    if not owns_process:
        yield
        return
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


@contextlib.contextmanager
def _refusing_misfits(run: ActiveRun) -> Iterator[None]:
    """Raises if a library's version does not fit its adapter, whatever else became of the run."""
    id = run.id
    try:
        run.heed_misfits()
        run.raise_if_stopped()
        yield
    finally:
        registry.listeners.discard(run)
        if misfit := run.stopped_for:
            raise RedriveError(
                f"Run {id} cannot be re-driven here, since tools could run for real: {misfit.with_fix}."
            ) from None


@contextlib.contextmanager
def _naming_refusals() -> Iterator[None]:
    """Adds the guard's refusals to an error in loading the agent, which they have often caused."""
    try:
        yield
    except RedriveError as error:
        if words := notices.in_words(notices.collect()):
            error.args = ("\n".join([f"{str(error).rstrip('.')}.", *words]),)
        raise


@contextlib.contextmanager
def _showing_yields(run: ActiveRun) -> Iterator[None]:
    last = "\n"

    def show(item: Encoded) -> None:
        nonlocal last
        # Of a response, only the body.
        if isinstance(value := codec.decode(item) if run.is_hosted else None, dict) and "status" in value:
            return
        if isinstance(value, bytes):
            sys.stdout.flush()
            sys.stdout.buffer.write(value)
            last = chr(value[-1]) if value else last
            return
        print(text := as_text(item), end="")
        last = text[-1:] or last

    run.output.on_yield.append(show)
    yield
    # The verdict begins a line of its own.
    if last != "\n" and os.isatty(1):
        print()


def folder_of(recording: Recording, store: str) -> str:
    """The first that has the agent's file, of the current folder, the recorded one and the store's.

    Anywhere inside the store's project, the run's own folder there comes first.
    """
    start = recording.start
    paths = [start.entry.path, *(source["path"] for source in recording.sources.values())]
    inside = next((path for path in paths if path and not os.path.isabs(path)), None)
    folders: list[str] = [os.getcwd(), start.folder, os.path.dirname(os.path.abspath(store))]
    places = [*_in_project(recording, store), *folders]
    found = (folder for folder in places if inside and os.path.exists(os.path.join(folder, inside)))
    return next(found, folders[os.path.isdir(start.folder)])


def _in_project(recording: Recording, store: str) -> list[str]:
    """Where the recorded folder may be in the project that the current folder is in, which may have moved."""
    path, current, recorded = Path(store).absolute(), Path.cwd(), Path(recording.start.folder)
    project = Path(os.path.normpath(path.parent))
    if path.name != DEFAULT_FOLDER or recording.log.imported or not current.is_relative_to(project):
        return []
    if current != project and (current / ".git").exists():
        # It is another checkout.
        return []
    if recorded.is_relative_to(project):
        return [str(recorded)]
    return [str(project.joinpath(*recorded.parts[at:])) for at in range(1, len(recorded.parts) + 1)]


def _check_trust(recording: Recording, folder: str, options: Options) -> None:
    run = recording.id
    if not recording.log.imported or options.trust:
        return
    if options.as_recorded:
        raise RedriveError(
            f"Run {run} came from a bundle, whose code could do anything: add --trust to run it."
        )
    if not options.agent and (why := trust.objection(recording, folder, options.store)):
        raise RedriveError(f"Run {run} came from a bundle, and {why}: add --trust to run it.")


@contextlib.contextmanager
def _own_interpreter_state(folder: str | None) -> Iterator[None]:
    main, argv, path = sys.modules["__main__"], sys.argv, sys.path[:]
    try:
        with contextlib.chdir(folder) if folder else contextlib.nullcontext():
            yield
    finally:
        sys.modules["__main__"], sys.argv, sys.path[:] = main, argv, path
