"""What native code writes in a rerun. The log has none of it, so a replay has to write the other side."""

import contextlib
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from redrive._api import replay_log, stage_options
from redrive.engine.guard import calling, notices, places
from redrive.engine.guard.client import Kind
from redrive.engine.guard.notices import Phase
from redrive.engine.inputs.noting import name_of
from redrive.engine.reexecute.plan import matches
from redrive.engine.reexecute.written import ignoring
from redrive.store.bundle import open_bundle
from redrive.store.errors import RedriveError

# By name: the digest of a file, or "" for one that was removed.
Written = Mapping[str, str]


def in_this_drive(ignore: Sequence[str]) -> Written:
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


def judge(now: Written, golden: Path, changes: Mapping[str, Any], *, is_edited: bool) -> tuple[str, str]:
    """A verdict and its reason."""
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
    options = stage_options(
        str(golden), changes["store"], as_recorded=as_recorded, trust=changes["trust"], owns_process=True
    )
    with open_bundle(golden) as log:
        judge = replay_log(log, options).judge
    return in_this_drive(changes["ignore"]), not (judge.divergence or judge.cut_short)
