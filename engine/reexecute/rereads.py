"""A rerun's reads: clocks and entropy as they were, and settings and prompts as they are today."""

import os
import re

from redrive.engine.events import file_events
from redrive.engine.logs.recording import Recording
from redrive.engine.reexecute.plan import RerunPlan
from redrive.engine.reexecute.stale_files import WrittenFiles, why_outdated
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.reads import USERS_VALUE, Read
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.sources.reorder.reads import Reads
from redrive.engine.variables.state import IN_USE, name_in
from redrive.store.events import ReadEvent

_OF_ENV_FILE = re.compile(r"variables?(?: .+? #\d+)? in (.+)", re.DOTALL)


class Rereads:
    """Decides for each read whether the recording answers it, or today's files and variables."""

    def __init__(
        self,
        run: ActiveRun,
        recording: Recording,
        reads: Reads,
        plan: RerunPlan,
        written: WrittenFiles,
    ) -> None:
        # Names of the files that were read from the disk and no longer hold what they did.
        self.changed_files: dict[str, None] = {}
        self._run, self._reads, self._plan = run, reads, plan
        self._written, self._was_written = written, recording.written_files
        self._is_todays: dict[str, bool] = {}

    def answer(self, request: Read) -> Answer | str:
        """Gives the answer, or else says what the recording lacks."""
        source, event, todays_files = request.source, self._reads.take(request), self._plan.todays_files
        is_replayed = event is not None and event.seq < self._plan.at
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
                    self._from_disk(request, env_file[1], event)
                    if is_value
                    else request.capture(self._run.encoder)
                )
        elif event and (name := name_in(source)) and name in os.environ:
            is_loaded = name in self._run.variables.loaded
            if _is_key_or_address(event) or not (is_replayed or (is_loaded and not todays_files)):
                event = None
        if answer := self._reads.answer(request, event):
            return answer
        if source.startswith(USERS_VALUE) or file:
            return f"{source} at {request.site}"
        return request.capture(self._run.encoder)

    def _is_prompt(self, name: str) -> bool:
        """Whether the run only read this file of the project. One that it wrote is the world's state."""
        return not (os.path.isabs(name) or name in self._was_written) and os.path.isfile(name)

    def _from_disk(self, request: Read, name: str, event: ReadEvent | None) -> Answer:
        answer = request.capture(self._run.encoder)
        if answer.error is None and (event is None or event.value != answer.fields.get("value")):
            self.changed_files[name] = None
        return answer


def _is_key_or_address(event: ReadEvent) -> bool:
    """A client that is made before a fork's point is used after it."""
    text = (event.value or b"").decode("latin-1")
    return "://" in text or bool(PLACEHOLDER.search(text))
