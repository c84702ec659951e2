"""Files that native code read in a replay. They are not in the log, so only their times vouch for them."""

import os

import attrs

from redrive.engine.guard import notices
from redrive.engine.sources.recording import Recording
from redrive.scheduler.stacks import short_path

FIX = "open it with Python and hand the library that file, or read it in a function marked @redrive.tool"
# Seconds by which the kernel's clock for files may lag.
_TICK = 0.01


@attrs.frozen
class NativeReads:
    changed: list[str]
    # These may be as they were, as in another checkout, or may not.
    unchecked: list[str]

    @property
    def note(self) -> str | None:
        if not (files := self.changed + self.unchecked):
            return None
        state = "changed since the recording" if self.changed else "may have changed since the recording"
        return (
            f"{notices.NATIVE_READ}so not in the log, and {state}: {notices.listed(files)}. To log it, {FIX}."
        )


def judge_reads(recording: Recording, folder: str) -> NativeReads:
    found = NativeReads([], [])
    is_same_place = folder == recording.start.data["folder"]
    for path in notices.native_reads():
        try:
            changed_at = os.stat(path).st_ctime
        except OSError:
            changed_at = recording.start.time
        if is_same_place and changed_at > recording.log.last.time:
            found.changed.append(short_path(path))
        elif recording.log.imported or not is_same_place or changed_at > recording.start.time - _TICK:
            found.unchecked.append(short_path(path))
    return found
