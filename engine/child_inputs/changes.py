"""Compares the files that a recorded call's processes may have read with today's."""

import collections
import contextlib
import os
from collections.abc import Iterator

from redrive.engine.child_inputs import kinds
from redrive.engine.child_inputs.contents import GONE, UNREAD, Contents, status_of
from redrive.engine.child_inputs.digests import ProcessStart, Row, Table, name_of
from redrive.engine.child_inputs.possible_inputs import Certainty, PossibleInputs
from redrive.engine.guard import notices
from redrive.engine.logs.recording import Recording
from redrive.scheduler.origins import loaded_files
from redrive.store import codec
from redrive.store.events import CallEvent

# The pytest plugin looks for these words.
CHANGED_NOTE = "Changed since the recording, and replayed as recorded: "
_MOST_FILES = 50_000


class InputChanges:
    """Tells which of the files that a recording's processes may have read are different in `folder`."""

    def __init__(self, recording: Recording, folder: str) -> None:
        self._recording, self._folder = recording, folder
        self._is_same_place = folder == recording.start.folder
        # An older run has no digests, so only times can tell.
        self._has_digests = recording.start.inputs is not None
        self._tables: dict[int | None, Table] = collections.defaultdict(Table)
        # Every digest that a file had during the run.
        self._seen: dict[str, set[str]] = collections.defaultdict(set)
        for mark in recording.inputs:
            self._tables[mark.call].add(mark)
            (alone := Table()).add(mark)
            for name, row in alone.files.items():
                if row.digest != UNREAD:
                    self._seen[name].add(row.digest)
        self._sources = {source["path"] for source in recording.sources.values()}
        self._contents = Contents()
        self._reaches: dict[object, dict[str, Certainty]] = {}

    def table_of(self, call: CallEvent) -> Table:
        return self._tables.get(call.seq) or Table()

    def first_digest(self, name: str) -> str:
        return next(table.files[name].digest for table in self._tables.values() if name in table.files)

    def digest(self, name: str) -> str:
        path = os.path.join(self._folder, name)
        return self._contents.digest(path, status_of(path))

    def starts_process(self, call: CallEvent) -> bool:
        return call.seq in self._recording.process_starts

    def edited(self, call: CallEvent) -> list[str]:
        """The files of `call` that the run had not written by then, and are not as it found or left them."""
        table = self.table_of(call)
        if not self.starts_process(call):
            return []
        rows = {name: Row(how, GONE) for name, how in self._reached_today(call, table).items()} | table.files
        changed = {
            name: row for name, row in rows.items() if not row.is_made and self._differs(name, row, table)
        }
        return sorted(name for name, row in changed.items() if self._matters(name, row, table, rows))

    def in_doubt(self, call: CallEvent) -> list[str]:
        """Code that the run had written by then, and that has been edited since or written by another."""
        files = self.table_of(call).files
        made = (name for name, row in files.items() if row.is_made and kinds.is_code(name))
        return sorted(name for name in made if self.digest(name) not in {GONE, *self._seen[name]})

    def _differs(self, name: str, row: Row, table: Table) -> bool:
        seen, is_listed = self._seen.get(name, set()), name in table.files
        if row.digest == UNREAD or not (is_listed or (self._has_digests and not table.is_cut)):
            return self._is_newer(name)
        if (today := self.digest(name)) in seen:
            return False
        if today == GONE:
            # Another checkout lacks the world's files, such as a folder to work in.
            beside = os.path.dirname(os.path.join(self._folder, name))
            is_missed = kinds.is_code(name) and not os.path.isabs(name) and os.path.isdir(beside)
            return is_listed and (is_missed or (self._is_same_place and not os.path.isabs(name)))
        # Data that the run itself changed is the world's state.
        is_state = len(seen | {row.digest}) > 1 and not (is_listed and kinds.is_code(name))
        return not is_state and (bool(self._recording.end) or self._is_newer(name))

    def _is_newer(self, name: str) -> bool:
        if (status := status_of(os.path.join(self._folder, name))) is None:
            return False
        changed_at = max(status.st_mtime, status.st_ctime if self._is_same_place else 0)
        return changed_at > self._recording.log.last.time

    def _matters(self, name: str, row: Row, table: Table, rows: dict[str, Row]) -> bool:
        is_agents = name in self._sources or os.path.join(self._folder, name) in loaded_files().values()
        if row.how is Certainty.NAMED or (row.how is Certainty.WITHIN and not is_agents):
            return True
        is_new_module = self._has_digests and name not in table.files and name.endswith(".py")
        if not is_agents and (kinds.is_found_unasked(name) or (kinds.is_code(name) and not is_new_module)):
            return True
        how = self._named_by(tuple(filter(kinds.is_found_unasked, rows)), table.cwd).get(name)
        return how is Certainty.NAMED or (how is Certainty.WITHIN and not is_agents)

    def _reached_today(self, call: CallEvent, table: Table) -> dict[str, Certainty]:
        start, key = self._start_of(call, table), tuple(table.folders.items())
        if (start, key) not in self._reaches:
            reach = PossibleInputs(self._folder, _MOST_FILES)
            if start:
                start.add_to(reach)
            for name, how in table.folders.items():
                reach.add_folder(self._path(name), how)
            self._reaches[start, key] = self._names(reach)
        return self._reaches[start, key]

    def _named_by(self, found_unasked: tuple[str, ...], cwd: str) -> dict[str, Certainty]:
        if (found_unasked, cwd) not in self._reaches:
            reach = PossibleInputs(self._folder, _MOST_FILES)
            for name in found_unasked:
                if name not in self._sources:
                    reach.add_file(self._path(name), self._path(cwd))
            self._reaches[found_unasked, cwd] = self._names(reach)
        return self._reaches[found_unasked, cwd]

    def _start_of(self, call: CallEvent, table: Table) -> ProcessStart | None:
        """The command that `call` started, if it is known. A tool's commands are not in the log."""
        with contextlib.suppress(TypeError, LookupError):
            if call.type == "process":
                given = codec.to_json(call.args)
                cwd = {"cwd": table.cwd} if call.seq in self._tables else {}
                return ProcessStart.of(given | cwd, self._folder)._replace(search=())
            if call.type == "mcp" and call.details and not self._has_digests:
                return ProcessStart.of({"args": codec.to_json(call.details)["command"]}, self._folder)
        return None

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._folder, name))

    def _names(self, reach: PossibleInputs) -> dict[str, Certainty]:
        return {name_of(self._folder, path): how for path, how in reach.found.items()}


def notes(recording: Recording, folder: str, before: float = float("inf")) -> Iterator[str]:
    """Names the edited files that processes read, for a replay or the replayed part of a fork."""
    changes = InputChanges(recording, folder)
    calls = (call for seq, call in recording.process_starts.items() if seq < before)
    if edited := {name for call in calls for name in changes.edited(call)} - recording.written_files:
        yield f"{CHANGED_NOTE}{notices.listed(sorted(edited))}. A process ran or read what was there then."
