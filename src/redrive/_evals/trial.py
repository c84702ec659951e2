"""One trial of an eval: reruns a golden run in a process of its own, and judges the result."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from redrive._api import rerun
from redrive._api.compare import compare
from redrive._api.replay import find, replay_log, replay_options
from redrive._compare.comparison import Level, usage_of
from redrive._describe import views
from redrive._workers import transfer
from redrive.engine.child_inputs.digests import name_of
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.guard import notices, places
from redrive.engine.guard.client import Kind
from redrive.engine.guard.notices import Phase
from redrive.engine.logs.history import Run
from redrive.engine.processes import calling
from redrive.engine.program import user_code
from redrive.engine.reexecute.live_bodies import users_check
from redrive.engine.reexecute.plan import matches
from redrive.engine.reexecute.rerunner import assumptions
from redrive.engine.reexecute.stale_files import ignoring
from redrive.engine.run.divergence import error_summary
from redrive.store.bundle import open_bundle
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.runs import Store

# By name: the digest of a file, or "" for one that was removed.
Written = Mapping[str, str]


# The provider calls the request itself wrong, which a change to the code can cause.
_OUR_FAULT = (400, 413, 422)


@attrs.frozen
class TrialRequest:
    """What a worker is sent for one trial."""

    bundle: bytes
    changes: dict[str, Any]
    level: Level
    check: str | None


@attrs.frozen
class Trial:
    """The result of one rerun. Its verdict is "error" if it says nothing of the agent, as after an outage."""

    # "same", "differs", "unanswered" or "error".
    verdict: str
    why: str = ""
    run: str | None = None
    # Those of live calls.
    tokens: int = 0
    model_seconds: float = 0
    # Whether it ended well, and passed any check.
    is_sound: bool = False
    # The recorded answers that it took on trust, and what it was kept from doing.
    assumed: list[str] = attrs.Factory(list)
    # Says which `--live` matched none of its calls.
    idle_options: list[str] = attrs.Factory(list)


@contextlib.contextmanager
def service() -> Iterator[Callable[[TrialRequest], tuple[Trial, bytes]]]:
    yield _try


def _try(request: TrialRequest) -> tuple[Trial, bytes]:
    with transfer.unpacked(request.bundle) as golden:
        changes: Any = request.changes | {"store": golden.with_name("store")}
        work = functools.partial(_rerun, request, golden, changes)
        trial, written, is_edited = calling.call(work, rerun.terms_for(changes))
        if written and trial.verdict == "same":
            verdict, why = _judge_native_writes(written, golden, changes, is_edited=is_edited)
            trial = attrs.evolve(trial, verdict=verdict, why=why)
        with Store(changes["store"]).open(trial.run or "") as log:
            return trial, transfer.packed(log)


def _rerun(request: TrialRequest, golden: Path, changes: Any) -> tuple[Trial, Written, bool]:
    made = rerun.make(golden, 0, {}, changes, owns_process=True)
    written = _native_writes(changes["ignore"])
    new = Run(made.id, Store(changes["store"]))
    check = None if made.source.stop or not request.check else user_code.function(request.check, "check")
    has_crashed = new.outcome == "failed" and find(golden, None).outcome == "ok" and not check
    with users_check():
        comparison = compare(golden, new, level=request.level, ignore=changes["ignore"], check=check)
        is_sound = new.outcome == "ok" and (not check or compare(new, new, level="outcome", check=check).same)
    with new._open() as log:
        usage, outage = usage_of(log, only_live=True), _outage(log)
    if outage:
        verdict, why = "error", outage
    elif made.source.stop:
        verdict, why = "unanswered", f"The recording lacks {made.source.stop}"
        why += "" if comparison.same else f"\n{comparison}"
    elif comparison.unchecked:
        verdict, why = "unanswered", str(comparison)
    elif comparison.same and has_crashed:
        verdict, why = "differs", f"The agent now fails: {made.ending.error!r}"
    else:
        verdict, why = comparison.verdict, "" if comparison.same else str(comparison)
    tokens = usage.input_tokens + usage.output_tokens
    notes = [*assumptions(made.source), *notices.for_verdict()], made.source.router.idle_options()
    return (
        Trial(verdict, why, made.id, tokens, usage.model_seconds, is_sound, *notes),
        written,
        made.is_edited,
    )


def _outage(log: Log) -> str | None:
    """Describes a task's last live call, if a 429, an outage or a refused key left it with no answer.

    A failure that a retry made good does not count.
    """
    last: dict[str, Exchange] = {}
    for each in exchanges(log.events()):
        if views.rerun_label(each.call) == "live":
            last[each.call.task] = max(last.get(each.call.task, each), each, key=lambda one: one.call.seq)
    for each in last.values():
        name, result, reply = each.call.name, each.result, views.reply_of(each)
        status, is_model = reply.status or 0, each.call.type == "model"
        if status == 429 or status >= 500 or (is_model and status >= 400 and status not in _OUR_FAULT):
            return f"{name} got {status}: {reply.body[:200].decode(errors='replace')}"
        if result and result.status == "error" and result.error and (is_model or views.is_http(each.call)):
            return f"{name} raised {error_summary(result.error)}"
    return None


def _native_writes(ignore: Sequence[str]) -> Written:
    """The data files that native code has written in this process."""
    folder, found = os.getcwd(), {}
    for notice in notices.collect():
        path, name = notice.what, name_of(folder, notice.what)
        is_native = (
            notice.is_native and notice.phase is not Phase.LIBRARY and path not in notices.written_by_python
        )
        if is_native and notice.kind is Kind.DIVERTED and places.is_data(path, folder):
            found[name] = ""
            with contextlib.suppress(OSError), open(path, "rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return {name: found[name] for name in found if not matches(name, ignore)}


def _judge_native_writes(
    now: Written, golden: Path, changes: Mapping[str, Any], *, is_edited: bool
) -> tuple[str, str]:
    """Returns a verdict and its reason. The log has no native writes, so a replay makes the other side."""
    try:
        then, is_whole = calling.call(lambda: _replayed(golden, changes, as_recorded=is_edited))
    except RedriveError as error:
        then, is_whole, cause = {}, False, str(error)
    else:
        cause = "The recording does not replay to its end."
    # A file that came and went, as a database's journal does, is no write.
    files = sorted(name for name in {*now, *then} if now.get(name, "") != then.get(name, ""))
    files += sorted(name for name in now.keys() ^ then.keys() if name not in files and os.path.isfile(name))
    if not files:
        return "same", ""
    way_on = f"To leave that out: {ignoring(files)}. To have it recorded, {notices.TOOL_FIX}."
    if is_whole:
        return "differs", f"Native code writes {notices.listed(files)} otherwise than in a replay.\n{way_on}"
    return (
        "unanswered",
        f"The recording lacks what native code wrote to {notices.listed(files)}.\n{cause}\n{way_on}",
    )


def _replayed(golden: Path, changes: Mapping[str, Any], *, as_recorded: bool) -> tuple[Written, bool]:
    options = replay_options(
        str(golden), changes["store"], as_recorded=as_recorded, trust=changes["trust"], owns_process=True
    )
    with open_bundle(golden) as log:
        found = replay_log(log, options).verdict_builder
    return _native_writes(changes["ignore"]), not (found.divergence or found.cut_short)
