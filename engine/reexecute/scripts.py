"""Whether the processes of a recorded call would find the same files in a rerun."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from redrive.engine.calls import Call
from redrive.engine.guard import notices
from redrive.engine.inputs import kinds
from redrive.engine.inputs.changes import Changes
from redrive.engine.inputs.contents import GONE, UNREAD
from redrive.engine.inputs.table import Table
from redrive.engine.matching import questions
from redrive.engine.reexecute.plan import Plan, matches
from redrive.engine.reexecute.written import Written, ignoring
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.store.events import Encoded, Event

_MAY_WRITE = ("tool", "mcp", "process")


class _Write(NamedTuple):
    """A call that may have changed a file where no hook saw it."""

    task: str
    gist: int
    words: frozenset[str]


def _as_write(task: str, type: str, name: str, args: Encoded) -> _Write | None:
    if type not in _MAY_WRITE or questions.is_bookkeeping(name):
        return None
    text = PLACEHOLDER.sub("", questions.but_for_key(args)).replace("\\n", " ")
    words = re.findall(r"> *(?:[\w./-]*/)?([\w.-]+)" if type == "process" else r"[\w.-]+", text)
    return _Write(task, hash((name, text)), frozenset(words)) if words else None


class Scripts:
    def __init__(self, changes: Changes, writes: Iterable[Event], written: Written, plan: Plan) -> None:
        self._changes, self._writes, self._written, self._plan = changes, list(writes), written, plan
        self._calls: list[tuple[str, str, str, Encoded]] = []
        self._as_write = functools.cache(_as_write)

    def notice(self, call: Call) -> None:
        if call.effect == "write" and call.type in _MAY_WRITE:
            self._calls.append((call.task.path, call.type, call.name, call.args))

    def why_outdated(self, call: Call, recorded: Event) -> str | None:
        """If `recorded` cannot answer `call`. Lesser doubts go to what is assumed."""
        changes, table = self._changes, self._changes.table_of(recorded)
        if files := self._heeded(self._written_otherwise(call, recorded, table)):
            return _why("Other calls than when that was recorded have written", files)
        if not self._plan.todays_files:
            return None
        if files := self._heeded([*changes.edited(recorded), *self._edited_originals(recorded, table)]):
            return _why("Changed since that was recorded, and may be read by its process:", files)
        if files := self._heeded(changes.in_doubt(recorded)):
            text = f"{call} runs {notices.listed(files)} as the recording left it, and not as it is today"
            self._written.assumed[text] = None
        return None

    def missing_on_disk(self, recorded: Event) -> list[str]:
        """The agent's files that a live process would not find as they were, since a rerun writes none."""
        rows = self._changes.table_of(recorded).files.items()
        files = (
            name for name, row in rows if self._written.has(name) and self._changes.digest(name) != row.digest
        )
        return [file for file in files if not self._is_ignored(file)]

    def _heeded(self, files: Iterable[str]) -> list[str]:
        return [
            file for file in dict.fromkeys(files) if not (self._written.has(file) or self._is_ignored(file))
        ]

    def _is_ignored(self, file: str) -> bool:
        return matches(file, self._plan.ignore)

    def _written_otherwise(self, call: Call, recorded: Event, table: Table) -> Iterator[str]:
        """The log does not have what a tool wrote, but the same calls will have written the same."""
        if not (table.files or table.folders):
            return
        then = [write for seq, write in self._recorded_writes if seq < recorded.seq]
        now = [write for each in self._calls if (write := self._as_write(*each))]
        gists = {write.gist for write in then}
        in_new_writes = {word for write in now if write.gist not in gists for word in write.words}
        for file, row in table.files.items():
            name = os.path.basename(file)
            if not row.is_made:
                if name in in_new_writes and kinds.is_code(name):
                    yield file
            elif _naming(then, name) != _naming(now, name) or (
                kinds.is_code(name)
                and not _naming(then, name)
                and _last_of(then, recorded.task) != _last_of(now, call.task.path)
            ):
                yield file
        if table.folders:
            listed = set(map(os.path.basename, table.files))
            yield from sorted(filter(kinds.is_found_unasked, filter(kinds.is_code, in_new_writes - listed)))

    def _edited_originals(self, recorded: Event, table: Table) -> Iterator[str]:
        """Of the copies that the agent has made."""
        for file, row in table.files.items():
            if original := self._written.original_of(file):
                then = [write for seq, write in self._recorded_writes if seq < recorded.seq]
                is_first_sight = self._changes.first_digest(file) == row.digest != UNREAD
                is_untouched = is_first_sight and not _naming(then, os.path.basename(file))
                if is_untouched and self._changes.digest(original) not in (row.digest, GONE):
                    yield original

    @functools.cached_property
    def _recorded_writes(self) -> Sequence[tuple[int, _Write]]:
        found = (
            (each.seq, _as_write(each.task, each.data["type"], each.data["name"], each.data["args"]))
            for each in self._writes
        )
        return [(seq, write) for seq, write in found if write]


def _naming(writes: Iterable[_Write], name: str) -> list[int]:
    return [write.gist for write in writes if name in write.words]


def _last_of(writes: Iterable[_Write], task: str) -> list[int]:
    return [write.gist for write in writes if write.task == task][-1:]


def _why(cause: str, files: Sequence[str]) -> str:
    return f"\n  {cause} {notices.listed(files)}.\n  To take the recorded answer anyway: {ignoring(files)}"
