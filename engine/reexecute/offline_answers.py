"""The answers that a rerun gets without the world: recorded, faked or edited."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from redrive.engine.reexecute.plan import Values
from redrive.engine.run import answers
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.secrets.streams import edits
from redrive.engine.sources.reorder.choices import Option, Way
from redrive.engine.sources.reorder.fakes import Fakes, as_answers
from redrive.engine.sources.reorder.matcher import Match, Matcher, Repeated
from redrive.engine.sources.reorder.pending import Pending
from redrive.engine.sources.reorder.reads import Clocks
from redrive.store import codec
from redrive.store.events import Encoded

_PROSE = (b"content", b"text", b"input", b"output", b"prompt", b"arguments")
# A string, with its key if it has one.
_IN_JSON = re.compile(rb'(?:"(\w+)":\s*)?"((?:[^"\\]++|\\.)*+)"')


class OfflineAnswers(Pending):
    _shows_output = True

    def __init__(self, run: ActiveRun, matcher: Matcher, clocks: Clocks, fakes: Fakes | None) -> None:
        super().__init__(run, matcher, clocks, fakes)
        self._has_faked_a_write = False
        self._asked_at: dict[Call, float] = {}

    def match(self, call: Call) -> Match:
        try:
            match = self._matcher.match(call)
        except Repeated:
            # One more write to a file changes nothing here, and has nothing to tell.
            named = self._matcher.book.named(call.name) if call.type == "file" else []
            match = Match(call, [], next((entry for entry in reversed(named) if entry.answers), None))
        self.matches[call] = match
        return match

    def edit(self, call: Call, values: Values) -> None:
        self._faked[call] = as_answers(call, values(call))

    def label(self, call: Call, *, may_fake: bool) -> str:
        match = self.matches[call]
        if not match.entry and call.type == "transfer" and call.name.startswith("sending "):
            # It has no answer of its own to give: the request's call follows.
            self.edit(call, lambda call: iter([None]))
            return "recorded"
        # What the recording read was of a world without the faked write.
        is_stale = (
            self._has_faked_a_write and call.effect == "read" and call.type not in ("model", "transfer")
        )
        wants_fake = may_fake and (is_stale or not match.entry)
        if wants_fake and self._fakes and (fake := self._fakes.answers_to(call)):
            self._faked[call], match.entry = fake, None
            self._has_faked_a_write |= call.effect == "write"
            return "faked"
        return "recorded" if match.entry or match.silent else "unanswered"

    def ask(self, call: Call) -> Match:
        self._asked_at[call] = self._clocks.monotonic()
        return super().ask(call)

    def due_at(self, option: Option) -> float:
        """Beside a live call, an answer takes as long as it did."""
        match: Match = option.subject
        if option.way is not Way.ANSWER or (event := match.next) is None or match.entry is None:
            return 0
        before = match.entry.answers[match.had - 1] if match.had else match.entry.call
        return self._asked_at[match.call] + event.time - before.time

    def _recorded_answer(self, match: Match) -> Answer:
        answer = super()._recorded_answer(match)
        assert match.entry
        return refilled(self._run, match.entry.answers[match.had - 1].data, answer.status) or answer


def refilled(run: ActiveRun, data: Mapping[str, Any], status: str) -> Answer | None:
    """A recorded answer with today's secrets in it, if it has a placeholder for any."""
    fields = answers.fields_in(data)
    whole = {name: run.secrets.refill(each) for name, each in fields.items() if isinstance(each, Encoded)}
    if "slices" in fields and (value := edits.filled(run.secrets, fields["slices"])):
        whole["value"] = run.secrets.refill(value)
    if whole == fields:
        return None
    return answers.fitted(run, data, attrs.evolve(answers.from_log(whole, status), fields=fields))


def lacking_secret(run: ActiveRun, call: Call, data: Mapping[str, Any]) -> str | None:
    """Why a call may not go live, if it would send a placeholder other than in a model's prompt."""
    args = data["args"]
    if call.type == "model" and (in_prompt := run.secrets.unknown_in(args)):
        args = codec.rewrite(args, _without_prose)
        run.sent_in_prompts[in_prompt] = None
    if (placeholder := run.secrets.unknown_in(args + data.get("details", b""))) is None:
        return None
    name = placeholder.removeprefix("__secret_").removesuffix("__")
    return (
        f"{call} would be sent with {placeholder}, which stands for a secret that the log does not keep. "
        f"If that is the environment variable {name}, set it"
    )


def of_prompts(run: ActiveRun) -> list[str]:
    """A note, if a live model was shown a placeholder."""
    return [
        f"A model was sent {each} in its prompt, where the recording had a secret."
        for each in run.sent_in_prompts
    ][:1]


def _without_prose(text: Any, key: str | None, _: bool) -> Any:
    if isinstance(text, bytes):
        return _IN_JSON.sub(lambda match: b"" if _is_prose(match[1], match[2]) else match[0], text)
    return "" if _is_prose((key or "").encode(), text.encode(errors="replace")) else text


def _is_prose(key: bytes | None, text: bytes) -> bool:
    return key in _PROSE or bool(re.search(rb"\s|\\n", text))
