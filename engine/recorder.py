"""Sets up a run whose source is the world."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs

from redrive.engine.program import process_state
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.capture_options import Capture
from redrive.engine.run.project import KeptSources
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sources.chaos import Chaos
from redrive.engine.sources.live import Live
from redrive.engine.tools import handles, named_tools
from redrive.engine.values.by_type import FIX, IncomingObjects
from redrive.engine.variables.state import environment
from redrive.scheduler.modules import source_text
from redrive.scheduler.origins import adopted, loaded_files
from redrive.scheduler.policies.first_come import FirstCome
from redrive.scheduler.policies.policy import Policy
from redrive.store import codec
from redrive.store.events import AgentEntry
from redrive.store.memory import MemoryLog
from redrive.store.runs import LogFailed, Store


@attrs.frozen
class Options:
    """How a run is recorded."""

    store: Store
    id: str | None = None
    tags: Mapping[str, str] = attrs.Factory(dict)
    secrets: Sequence[str] = ()
    refuse_writes: bool = False
    capture: Capture = attrs.Factory(Capture)
    chaos: bool = False
    policy: Policy | None = None
    seed: str = attrs.Factory(lambda: os.urandom(8).hex())


def begin_recording(
    entry: Mapping[str, Any], arguments: Any, options: Options, live: Mapping[str, Any] | None = None
) -> ActiveRun:
    """Makes a run and logs its start. A bad id is an error; a store that fails is only a gap."""
    secrets = Secrets(options.secrets)
    secrets.learn_environment(environment())
    secrets.learn_dotenv()
    chaos = Chaos(options.seed) if options.chaos else None
    policy = options.policy or chaos or FirstCome()
    run = ActiveRun(chaos or Live(), policy, secrets, refuse_writes=options.refuse_writes)
    prepare(run, entry, live or {}, options)
    try:
        writer = options.store.create(options.id, run.journal.fail)
    except LogFailed as error:
        run.journal.fail(error)
        return run
    run.id = writer.id if run.journal.open(writer, describe_start(run, entry, arguments, options)) else ""
    run.has_begun()
    return run


def blank_log(entry: Mapping[str, Any], options: Options) -> MemoryLog:
    """The start of a run of a function with no arguments, and nothing more."""
    run, log = ActiveRun(Live(), FirstCome(), Secrets(options.secrets)), MemoryLog(entry["name"])
    run.secrets.learn_environment(environment())
    run.journal.open(log, describe_start(run, entry, {"args": [], "kwargs": {}}, options))
    return log


def prepare(run: ActiveRun, entry: Mapping[str, Any], live: Mapping[str, Any], options: Options) -> None:
    run.capture, run.seed = options.capture, options.seed
    run.take_entry(AgentEntry(entry))
    handles.adopt(run, entry.get("handles", {}), live)
    named_tools.check(run.capture.tools)
    named_tools.wrap_in_loaded(run.capture.tools)
    run.capture.mute_loaded()


def describe_start(
    run: ActiveRun, entry: Mapping[str, Any], arguments: Any, options: Options
) -> dict[str, Any]:
    if is_function := entry["kind"] == "function":
        files = loaded_files()
    else:
        files = {"__main__": entry["path"]} if entry["kind"] == "script" else {}
        run.secrets.learn_command_line(arguments)
    process = describe_process(run.secrets, run.sources, files, have_run=is_function)
    return process | particulars(run, entry, arguments, options)


def describe_process(
    secrets: Secrets,
    sources: KeptSources,
    files: Mapping[str, str],
    *,
    have_run: bool,
    variables: Collection[str] = (),
) -> dict[str, Any]:
    """`variables` names more of them to log."""
    kept = sources.add(files) or codec.encode({})
    values = process_state.variables({file: source_text(file) or "" for file in files.values() if have_run})
    values |= {name: value for name, value in environment().items() if name in variables}
    values = {name: secrets.hide_if_password(value, name) for name, value in values.items()}
    return {
        "folder": sources.folder,
        "sources": kept,
        **({"loaded": list(files)} if have_run else {}),
        **({"own_packages": sorted(adopted())} if adopted() else {}),
        "environment": secrets.scrub(codec.encode(values)),
        **process_state.describe(),
    }


def particulars(run: ActiveRun, entry: Mapping[str, Any], arguments: Any, options: Options) -> dict[str, Any]:
    """The fields of the start event that differ between the runs of one process."""
    given = IncomingObjects(run.encoder.by_type, "the agent's arguments", run.scheduler.main.task)
    run.caveats.once_begun(lambda: given.tell(f"{FIX}, or if only tools use it, pass it in handles="))
    return {
        "entry": dict(entry),
        "args": run.encoder.loggable(arguments, given, "an argument of the agent"),
        "tags": run.add_tags(options.tags),
        **{name: list(each) for name, each in attrs.asdict(options.capture).items()},
        "rules": run.scheduler.rules,
        "capture_rules": run.capture_rules,
        "value_rules": run.value_rules,
        "seed": options.seed,
        "effects": run.effect_rules,
        "inputs": 1,
        "epoch": run.journal.epoch,
        **process_state.trace(),
    }
