"""One rerun of one golden run and its verdict, in a process of its own."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from redrive import _reexecuting
from redrive._api import find
from redrive._compare.comparison import Level, compare, usage_of
from redrive._describe import views
from redrive._evals import native_writes
from redrive._work import travel
from redrive.engine import user_code
from redrive.engine.divergence import error_summary
from redrive.engine.guard import calling, notices
from redrive.engine.history import Exchange, Run, exchanges
from redrive.engine.reexecute.live_bodies import users_check
from redrive.engine.reexecute.runner import assumptions
from redrive.store.log import Log
from redrive.store.runs import Store

# The provider calls the request itself wrong, which a change to the code can cause.
_OUR_FAULT = (400, 413, 422)


@attrs.frozen
class Request:
    bundle: bytes
    changes: dict[str, Any]
    level: Level
    check: str | None


@attrs.frozen
class Trial:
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
def service() -> Iterator[Callable[[Request], tuple[Trial, bytes]]]:
    yield _try


def _try(request: Request) -> tuple[Trial, bytes]:
    with travel.unpacked(request.bundle) as golden:
        changes: Any = request.changes | {"store": golden.with_name("store")}
        work = functools.partial(_rerun, request, golden, changes)
        trial, written, is_edited = calling.call(work, _reexecuting.terms_for(changes))
        if written and trial.verdict == "same":
            verdict, why = native_writes.judge(written, golden, changes, is_edited=is_edited)
            trial = attrs.evolve(trial, verdict=verdict, why=why)
        with Store(changes["store"]).open(trial.run or "") as log:
            return trial, travel.packed(log)


def _rerun(request: Request, golden: Path, changes: Any) -> tuple[Trial, native_writes.Written, bool]:
    made = _reexecuting.make(golden, 0, {}, changes, owns_process=True)
    written = native_writes.in_this_drive(changes["ignore"])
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
    notes = [*assumptions(made.source), *notices.for_verdict()], made.source.labels.idle_options()
    return (
        Trial(verdict, why, made.id, tokens, usage.model_seconds, is_sound, *notes),
        written,
        made.is_edited,
    )


def _outage(log: Log) -> str | None:
    """A task whose last live call got no answer. One that a retry made good is none."""
    last: dict[str, Exchange] = {}
    for each in exchanges(log.events()):
        if each.call.data.get("label") == "live":
            last[each.call.task] = max(last.get(each.call.task, each), each, key=lambda one: one.call.seq)
    for each in last.values():
        name, ending = each.call.data["name"], each.result.data if each.result else {}
        reply = views.reply_of(each)
        status, is_model = reply.status or 0, each.call.data["type"] == "model"
        if status == 429 or status >= 500 or (is_model and status >= 400 and status not in _OUR_FAULT):
            return f"{name} got {status}: {reply.body[:200].decode(errors='replace')}"
        if ending.get("status") == "error" and (is_model or views.is_http(each.call)):
            return f"{name} raised {error_summary(ending['error'])}"
    return None
