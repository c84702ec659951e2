"""Files that native code read in a replay. They are not in the log, so only their times vouch for them."""

import contextlib
import filecmp
import os
from collections.abc import Mapping

import attrs

from redrive.engine.guard import notices
from redrive.engine.sources.recording import Recording
from redrive.scheduler.stacks import short_path
from redrive.store.folders import RUNS

FIX = "open it with Python and hand the library that file, or read it in a function marked @redrive.tool"


@attrs.frozen
class NativeReads:
    changed: list[str]
    # These may be as they were, as on another machine, or may not.
    unchecked: list[str]

    @property
    def note(self) -> str | None:
        if not (files := self.changed + self.unchecked):
            return None
        state = "changed since the recording" if self.changed else "may have changed since the recording"
        return (
            f"{notices.NATIVE_READ}so not in the log, and {state}: {notices.listed(files)}. To log it, {FIX}."
        )


def judge_reads(
    recording: Recording, folder: str, read_after: Mapping[str, float] | None = None
) -> NativeReads:
    """`read_after` has, for each file, the time of the last event before the agent read it."""
    found, home = NativeReads([], []), recording.start.data["folder"]
    # A bundle may come from another machine, which had other files in a folder of the same name.
    is_here = not recording.log.imported or os.path.isdir(os.path.join(home, ".redrive", RUNS, recording.id))
    if read_after is None:
        read_after = dict.fromkeys(notices.native_reads(), recording.start.time)
    for path, moment in read_after.items():
        inner = os.path.relpath(path, folder)
        original = path if inner.startswith(os.pardir) else os.path.join(home, inner)
        try:
            changed_at = os.stat(original).st_ctime
        except OSError:
            found.unchecked.append(short_path(path))
            continue
        if is_here and changed_at <= moment:
            if not _is_same(original, path):
                found.changed.append(short_path(path))
        elif folder == home and changed_at > recording.log.last.time:
            found.changed.append(short_path(path))
        else:
            found.unchecked.append(short_path(path))
    return found


def _is_same(original: str, path: str) -> bool:
    # The guard would take reading the original for the agent's own.
    notices.read_by_python.update({original} - {path})
    with contextlib.suppress(OSError):
        return original == path or filecmp.cmp(original, path, shallow=False)
    return False
