"""Scans a whole log with today's rules, which may find more than those that it was recorded under."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from redrive.engine.events import file_events, revisions, validation
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.logged import removing
from redrive.engine.secrets.logged.event_text import change_strings, show_event
from redrive.engine.secrets.logged.removing import Removal, Wanted
from redrive.engine.secrets.logged.stream_pieces import PieceJoints, Streams, field_of, is_outgoing, pieces_in
from redrive.engine.secrets.packed.compression import Unsearchable
from redrive.engine.secrets.placeholders import IN_BYTES
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.running_text import Findings
from redrive.engine.secrets.streams.scanner import Draft, StreamScanner, item_with
from redrive.engine.variables.state import environment, name_in
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import (
    CallEvent,
    ChunkEvent,
    Encoded,
    Event,
    FunctionEntry,
    ReadEvent,
    ResultEvent,
    RevisionMark,
    StartEvent,
    YieldMark,
)
from redrive.store.log import PLACE_DIGITS, Log
from redrive.store.writing.amending import Amendment, amended_copy

# Bytes: of a log whose events are kept between passes, and of the longest placeholder that is looked for.
_SHORT, _LONGEST_NAME = 8 << 20, 128


def without_secrets(log: Log, patterns: Sequence[str]) -> Log:
    """`log` itself if it has nothing more to hide, and otherwise an amended copy. Likewise its start-ups."""
    log.startups = [_own_without_secrets(each, patterns) for each in log.startups]
    return _own_without_secrets(log, patterns)


def _own_without_secrets(log: Log, patterns: Sequence[str]) -> Log:
    if not (amendment := rescan(log, patterns)):
        return log
    copy = amended_copy(log, amendment)
    copy.startups = vars(log).get("startups", [])
    return copy


def rescan(log: Log, patterns: Sequence[str], found: Iterable[str] = ()) -> Amendment | None:
    """The amendment that `log` needs, if any. `found` are places with a secret, as `clear_in` gives them."""
    held = list(validation.checked(log)) if log.size <= _SHORT else None

    def events() -> Iterable[Event]:
        return validation.checked(log) if held is None else held

    secrets = Secrets(patterns)
    # First, since the log's name for a variable's secret is right for it still.
    secrets.learn_environment(environment())
    secrets.reserve(taken := _placeholders_in(events()))
    for place, is_given in [*((each, False) for each in log.stranded), *((each, True) for each in found)]:
        if secret := _secret_at(place, log, events):
            secrets.hide(secret.decode(errors="replace"), "value")
        elif is_given:
            raise RedriveError(f"Run {log.id} has nothing at {place}: it may have been scrubbed already.")
    rules = _Rules(secrets)
    try:
        for event in revisions.completed(events()):
            rules.learn(event)
        rules.end()
    except Unsearchable as error:
        raise RedriveError(f"Run {log.id} has a value that cannot be cleared of secrets: {error}.") from None
    gap = log.gap and secrets.scrub_text(log.gap)
    removal = _Thorough(secrets, Wanted(secrets.late.learned), rules)
    removal.search(events(), rules.revised)
    if amendment := removal.amendment(log.gap):
        added = _placeholders_in(amendment.changed(events())) - taken
        amendment = attrs.evolve(amendment, placeholders=sorted(added))
    if gap == log.gap:
        return amendment
    return attrs.evolve(amendment or Amendment([], removal.event), gap=gap and removal.text(gap))


def clear_in(log: Log, secrets: Secrets) -> tuple[list[int], list[str]] | None:
    """The events in which `log` has any secret that another run has learned, and a place for each secret."""
    if not (wanted := Wanted(secrets.late.learned)):
        return None
    removal = Removal(secrets, wanted)
    removal.search(log.events(), {})
    if not (amendment := removal.amendment()):
        return None
    return (
        list(amendment.seqs),
        [f"{log.head[:PLACE_DIGITS]}:{at}" for at in amendment.places],
    )


def _secret_at(place: str, log: Log, events: Callable[[], Iterable[Event]]) -> bytes | None:
    head, _, rest = place.rpartition(":")
    secret = removing.secret_at(rest, events())
    return secret if any(each[:PLACE_DIGITS] == head for each in log.heads()) else None


def _placeholders_in(events: Iterable[Event]) -> set[str]:
    taken, seams = set[bytes](), PieceJoints(_LONGEST_NAME)

    def see(text: bytes) -> None:
        taken.update(IN_BYTES.findall(text))

    for event in events:
        show_event(event, see)
        for joint in seams.add(event):
            see(joint.text)
        taken.update(map(to_bytes, event.fingerprints))
    for joint in seams.end():
        see(joint.text)
    return {name.decode(errors="replace") for name in taken}


class _Rules:
    """The first pass. It teaches `secrets` all that is in a log, by the same steps as a recording takes."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._streams = secrets, Streams()
        self._joined: dict[Hashable, StreamScanner] = {}
        # The events of which more will be known, each with what makes its value from its draft's texts.
        self._open: dict[Draft, tuple[Event, Callable[[dict[Any, bytes]], Encoded]]] = {}
        # The events that break a rule, and the new fields of those that had part of a secret.
        self.broken: set[int] = set()
        self.revised: dict[int, Mapping[str, Any]] = {}
        self._marks: list[RevisionMark] = []

    def learn(self, event: Event) -> None:
        self._learn_names(event)
        names, is_last = self._streams.of(event)
        is_piece = names and field_of(event) in event.data and not (is_last and type(event) is ResultEvent)
        if type(event) is RevisionMark and revisions.is_revision(event):
            self._marks.append(event)
        elif not (is_piece and self._is_held(event, names[-1])):
            self._check(event)
        if is_last and (joined := self._joined.pop(names[-1], None)):
            joined.end(is_whole=True)
            self._settle(joined.changed())

    def end(self) -> None:
        for joined in self._joined.values():
            joined.end(is_whole=True)
        self._settle(list(self._open))
        for mark in self._marks:
            if mark.of in self.revised:
                self.revised[mark.seq] = self.revised[mark.of]
            else:
                self._check(mark)

    def _is_held(self, event: Event, name: Hashable) -> bool:
        """Adds the event to its stream, and says whether it must wait for later pieces."""
        if not (pieces := pieces_in(event)):
            return False
        if not (joined := self._joined.get(name)):
            joined = self._joined[name] = StreamScanner(
                Findings(self._secrets), has_events=type(event) is not ReadEvent
            )
        value, texts = event.data[field_of(event)], [piece.text for _, piece in pieces]
        is_item = type(event) in (ChunkEvent, YieldMark)
        whole = functools.partial(_with_pieces, value, [piece.string for _, piece in pieces])
        if is_item and (text := codec.only_text(value)) is None:
            draft, whole = joined.add_item(value), functools.partial(item_with, value)
        else:
            draft = joined.add_text_item(texts[0]) if is_item and text and text[1] else joined.add(texts)
        if draft:
            self._open[draft] = event, whole
        self._settle(each for each in (*joined.changed(), draft) if each and not each.is_open)
        return bool(draft)

    def _settle(self, drafts: Iterable[Draft]) -> None:
        for draft in drafts:
            if draft in self._open:
                event, whole = self._open.pop(draft)
                if not draft.is_as_given:
                    fields = {name: event.data[name] for name in ("cuts", "split") if name in event.data}
                    fields |= draft.outgoing_notes() if is_outgoing(event) else {}
                    self.revised[event.seq] = fields | {field_of(event): whole(draft.texts())}
                self._check(self.with_revision(event))

    def with_revision(self, event: Event) -> Event:
        return revisions.revised(event, self.revised[event.seq]) if event.seq in self.revised else event

    def _check(self, event: Event) -> None:
        if self.scrubbed(event) != event:
            self.broken.add(event.seq)

    def _learn_names(self, event: Event) -> None:
        """Learns the values that are secret by the name that they were read under."""
        with contextlib.suppress(codec.Undecodable):
            if type(event) is StartEvent:
                self._secrets.learn_environment(codec.decode(event.environment, imports=False))
                if not isinstance(event.entry, FunctionEntry):
                    self._secrets.learn_command_line(codec.decode(event.args, imports=False))
            elif type(event) is ReadEvent and event.value and (text := codec.only_text(event.value)):
                content, is_str = text
                if is_str and (name := name_in(event.source)):
                    self._secrets.learn_environment({name: codec.decode(event.value)})
                elif (file := file_events.CONTENT.fullmatch(event.source)) and not is_str:
                    self._secrets.learn_file(file[1], content)

    def scrubbed(self, event: Event) -> Event:
        """The event with the same parts scrubbed as when recording."""
        data, scrub_text = dict(event.data), self._secrets.scrub_text
        for name, value in event.data.items():
            if name == "tags" and isinstance(value, dict):
                data[name] = {key: scrub_text(text) for key, text in value.items()}
            elif isinstance(value, str) and (name == "text" or (name == "name" and _is_named_by_data(event))):
                data[name] = scrub_text(value)
            elif name == "sources" and type(value) is Encoded:
                data[name] = codec.rewrite(value, lambda it, key, _: scrub_text(it) if key == "text" else it)
            elif type(value) is Encoded and name not in ("traceback", "slices"):
                with contextlib.suppress(codec.Undecodable):
                    data[name] = self._secrets.scrub(value)
        return attrs.evolve(event, data=data)


def _with_pieces(value: Encoded, strings: list[int], texts: dict[Any, bytes]) -> Encoded:
    """`strings` says which string of the value each piece is."""
    return change_strings(value, {strings[index]: text for index, text in texts.items()}.get)


def _is_named_by_data(event: Event) -> bool:
    return type(event) is CallEvent and event.type != "tool"


class _Thorough(Removal):
    """The second pass. It takes what was learned out of all events, and applies the other rules."""

    def __init__(self, secrets: Secrets, wanted: Wanted, rules: _Rules) -> None:
        super().__init__(secrets, wanted)
        self._rules = rules

    def _breaks_rules(self, event: Event) -> bool:
        return event.seq in self._rules.broken

    def event(self, event: Event) -> Event:
        cleared = super().event(event)
        return self._rules.scrubbed(cleared) if event.seq in self._rules.broken else cleared
