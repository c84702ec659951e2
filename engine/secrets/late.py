"""Takes a credential out of the events that were logged before anything showed it to be one."""

import functools
from typing import Any

import attrs

from redrive.engine import revisions
from redrive.engine.secrets.known import Spellings, to_bytes
from redrive.store import codec
from redrive.store.amending import Amendment
from redrive.store.events import Encoded, Event


class Late(Spellings):
    """The secrets that a run has learned. What it logged before may hold them."""

    def __init__(self) -> None:
        super().__init__()
        # By event: what takes the place of a piece whose last few bytes turned out to begin a secret.
        self.revisions: dict[int, dict[str, Any]] = {}


def amendment(late: Late) -> Amendment | None:
    return functools.partial(_amended, late, set()) if late or late.revisions else None


def _amended(late: Late, tainted: set[int], event: Event) -> Event:
    if event.seq in late.revisions:
        event = revisions.revised(event, late.revisions[event.seq])
    if event.kind == "mark" and event.data.get("encodes") in tainted:
        # It has the same secret, compressed.
        return attrs.evolve(event, data={name: event.data[name] for name in ("type", "of")})
    amended = _without(late, event)
    if amended is not event and amended != event and event.kind == "chunk":
        tainted.add(event.data["call"])
    return amended


def _without(late: Spellings, event: Event) -> Event:
    def change(text: Any, *_: object) -> Any:
        data = late.replace(to_bytes(text))
        return data if isinstance(text, bytes) else data.decode(errors="surrogatepass")

    new: dict[str, Any] = {}
    for name, value in event.data.items():
        if type(value) is Encoded and late.spans(value):
            new[name] = codec.rewrite(value, change)
        elif name == "tags":
            new[name] = {key: change(text) for key, text in value.items()}
        elif name == "text" or (name == "name" and event.kind == "call" and event.data["type"] != "tool"):
            new[name] = change(value)
    return attrs.evolve(event, data={**event.data, **new}) if new else event
