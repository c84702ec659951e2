"""Server-sent events. Every provider repeats an event's name inside its data, so only the data is read."""

import re
from collections.abc import Iterator

from redrive.adapters.providers._json import Object, objects, parse

_START = re.compile(r"\s*(?:data|event|id|retry)?:")
# Not str.splitlines, which also splits at U+2028 and other characters that JSON strings may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


def is_event_stream(body: str) -> bool:
    return _START.match(body) is not None


def events(body: str) -> Iterator[Object]:
    """The JSON object of each event. `[DONE]`, comments and a cut event have none."""
    data: list[str] = []
    for line in [*_LINE_END.split(body), ""]:
        if line.startswith("data:"):
            data.append(line.removeprefix("data:").removeprefix(" "))
        elif data and not line:
            event = parse("\n".join(data))
            # Some compatible servers leave out the blank line between events.
            yield from objects([parse(part) for part in data] if event is None else event)
            data = []
