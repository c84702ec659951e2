"""Says where a log has a secret, so that another process can hide it without ever being told the secret.

A place is `SEQ.TEXT.START.END`, or several of those joined by `+`. `TEXT` counts the texts that
`show_event` gives, or with an `s` before it the strings of the event's piece.
"""

import re
from collections.abc import Iterable

from redrive.engine import revisions
from redrive.engine.secrets.logged_text import show_event, strings_in
from redrive.engine.secrets.seams import Piece, field_of
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded, Event

_PART = re.compile(r"(\d{1,12})\.(s?)(\d{1,12})\.(\d{1,12})\.(\d{1,12})")


def in_text(seq: int, number: int, start: int, end: int) -> str:
    return f"{seq}.{number}.{start}.{end}"


def in_pieces(pieces: Iterable[Piece]) -> str:
    return "+".join(
        f"{each.seq}.s{each.string}.{each.start}.{each.start + len(each.text)}" for each in pieces
    )


def secret_at(place: str, events: Iterable[Event]) -> bytes | None:
    """None if the log does not go that far."""
    parts = [match for part in place.split("+") if (match := _PART.fullmatch(part))]
    if len(parts) <= place.count("+"):
        raise RedriveError(f"{place!r} is no place in a log: copy it from the message that gave it.")
    wanted, logged, revised = {int(part[1]) for part in parts}, dict[int, Event](), dict[int, Event]()
    for event in events:
        if event.seq in wanted:
            logged[event.seq] = event
        if revisions.is_revision(event) and "short" in logged.get(event.data["of"], event).data:
            revised[event.data["of"]] = revisions.revised(logged[event.data["of"]], event.data)
    secret = b""
    for part in parts:
        seq, number, start, end = map(int, part.group(1, 3, 4, 5))
        texts: list[bytes] = []
        if seq in logged and not part[2]:
            show_event(logged[seq], texts.append)
        elif (whole := revised.get(seq) or logged.get(seq)) and (value := whole.data.get(field_of(whole))):
            texts = [text for _, text in strings_in(value)] if type(value) is Encoded else []
        if number >= len(texts) or not start < end <= len(texts[number]):
            return None
        secret += texts[number][start:end]
    return secret
