"""A rerun's reads: clocks and entropy as they were, and settings and prompts as they are today."""

import os
import re

from redrive.engine.events import file_events
from redrive.engine.logs.recording import Recording
from redrive.engine.reexecute.arguments import LooselyMatchedCalls
from redrive.engine.reexecute.offline_answers import refilled
from redrive.engine.reexecute.stale_files import WrittenFiles, why_outdated
from redrive.engine.run import answers
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.reads import Kind, Read
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.sources.reorder.reads import Clocks, ReadIndex, Reads, is_clock
from redrive.engine.variables.state import IN_USE, name_in
from redrive.store.events import Event

_OF_ENV_FILE = re.compile(r"variables?(?: .+? #\d+)? in (.+)", re.DOTALL)


class Rereads:
    def __init__(
        self,
        run: ActiveRun,
        recording: Recording,
        book: LooselyMatchedCalls,
        clocks: Clocks,
        written: WrittenFiles,
    ) -> None:
        # Names of the files that were read from the disk and no longer hold what they did.
        self.changed_files: dict[str, None] = {}
        self._run, self._clocks = run, clocks
        self._settings = recording.settings
        self._reads = Reads(ReadIndex(book.reads))
        self._written, self._was_written = written, recording.written_files
        self._is_todays: dict[str, bool] = {}

    def answer(self, request: Read, at: int, *, todays_files: bool) -> Answer | str:
        """Or else what the recording lacks. Events before `at` are replayed."""
        source = request.source
        event = self._settings.get(source) if request.kind is Kind.SETTING else self._reads.take(request)
        is_replayed = event is not None and event.seq < at
        content = None if is_replayed else file_events.CONTENT.fullmatch(source)
        if content and (outdating := self._written.outdating_read(content[1], event)):
            return f"the content of {content[1]} at {request.site}{why_outdated(outdating)}"
        if file := file_events.READ.fullmatch(source):
            what, name = file.groups()
            if what == "open":
                self._is_todays[name] = not event or (
                    todays_files and not is_replayed and self._is_prompt(name)
                )
            if self._is_todays.get(name):
                return self._from_disk(request, name, event)
        if source == IN_USE:
            # That depends on the code, which is today's.
            event = None
        elif env_file := _OF_ENV_FILE.fullmatch(source):
            if todays_files and not is_replayed and any(map(self._is_prompt, env_file[1].split(", "))):
                # Which names a file sets also depends on the shell, so those are no sign of an edit.
                is_value = event and not source.startswith("variables in ")
                return (
                    self._from_disk(request, env_file[1], event) if is_value else request.capture(self._run)
                )
        elif event and (name := name_in(source)) and name in os.environ:
            is_loaded = name in self._run.variables.loaded
            if _is_key_or_address(event) or not (is_replayed or (is_loaded and not todays_files)):
                event = None
        if event:
            answer = self._recorded(event)
        elif request.invent:
            answer = answers.returned(self._run, request.invent(self._clocks), source)
        elif source.startswith("value ") or file:
            return f"{source} at {request.site}"
        else:
            return request.capture(self._run)
        if is_clock(source) and answer.error is None:
            return answers.returned(self._run, self._clocks.reading(source, event, answer.value), source)
        return answer

    def _is_prompt(self, name: str) -> bool:
        """A file of the project that the run only read. One that it wrote is the world's state."""
        return not (os.path.isabs(name) or name in self._was_written) and os.path.isfile(name)

    def _from_disk(self, request: Read, name: str, event: Event | None) -> Answer:
        answer = request.capture(self._run)
        if answer.error is None and (event is None or event.data.get("value") != answer.fields.get("value")):
            self.changed_files[name] = None
        return answer

    def _recorded(self, event: Event) -> Answer:
        status = "error" if "error" in event.data else "ok"
        answer = refilled(self._run, event.data, status) or answers.from_log(event.data, status)
        answer.fields = answers.fields_in(event.data)
        return answer


def _is_key_or_address(event: Event) -> bool:
    """A client that is made before a fork's point is used after it."""
    text = event.data.get("value", b"").decode("latin-1")
    return "://" in text or bool(PLACEHOLDER.search(text))
