"""What every source that follows a log needs: its answers rebuilt, and its thread switches made again."""

from collections.abc import Mapping
from typing import Any

from redrive.engine.logs.recording import Recording
from redrive.engine.run import answers
from redrive.engine.run.answers import Answer
from redrive.engine.run.source import Switches
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams import edits
from redrive.store.events import ChunkEvent, Encoded, OutcomeEvent, ResultEvent


class LoggedAnswers:
    """Rebuilds the answers to a recording's calls and reads.

    With `has_keys` the run may go on in the world, so today's secrets take the place of their placeholders.
    """

    def __init__(self, recording: Recording, secrets: Secrets, *, has_keys: bool) -> None:
        self._responses, self._secrets, self._has_keys = recording.responses, secrets, has_keys

    def answer(self, event: OutcomeEvent) -> Answer:
        """Raises `codec.Undecodable` for a value that today's code cannot rebuild."""
        data = event.data
        if self._has_keys and (refilled := self._refilled(data)):
            data = refilled
        elif self._secrets.register.in_source:
            given = (name for name in ("value", "error", "changes", "context") if name in data)
            data = {**data, **{name: self._secrets.as_replayed(data[name]) for name in given}}
        if type(event) is ResultEvent:
            return answers.from_log(data, event.status)
        if type(event) is not ChunkEvent:
            return answers.from_log(data, "ok" if event.error is None else "error")
        answer = answers.from_log(data, "chunk")
        # If it is the head of a response, its length and checksums become those of the body to be served.
        self._responses.fit(self._secrets, event.call, answer.value, has_keys=self._has_keys)
        return answer

    def answer_to_log(self, event: OutcomeEvent) -> Answer:
        """`answer`, for a run that writes a log of its own."""
        answer = self.answer(event)
        answer.fields = answers.fields_in(event.data)
        return answer

    def _refilled(self, data: Mapping[str, Any]) -> dict[str, Any] | None:
        secrets, fields = self._secrets, answers.fields_in(data)
        whole = {name: secrets.refill(each) for name, each in fields.items() if isinstance(each, Encoded)}
        if "slices" in fields and (value := edits.filled(secrets, fields["slices"])):
            whole["value"] = secrets.refill(value)
        return None if whole == fields else whole


def recorded_switches(recording: Recording) -> Switches:
    return Switches(
        recording.switches_at,
        lambda task, *place: recording.has_switch(task.path, *place),
        recording.has_switch_in,
    )
