"""Takes a credential out of the events that were logged before anything showed it to be one."""

import functools
from typing import Any

import attrs

from redrive.engine.spellings import Spellings, to_bytes
from redrive.store import codec
from redrive.store.amending import Amendment
from redrive.store.events import Encoded, Event


def amendment(late: Spellings) -> Amendment | None:
    return functools.partial(_without, late) if late else None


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
