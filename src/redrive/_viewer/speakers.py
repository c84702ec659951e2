"""Who a call is told as being from: its step, with a number where several agents have no name."""

from collections.abc import Callable, Iterator, Sequence

from redrive._describe import views
from redrive.store.events import Event

# What pydantic-ai and LangGraph call an agent that the user did not name.
_UNNAMED = ("agent", "LangGraph")


class Speakers:
    """The log does not say which object a step was, so unnamed ones are one if their chats open alike."""

    def __init__(self, events: Sequence[Event], whole: Callable[[int], Event]) -> None:
        self._events, self._parents = events, views.nesting(events)[1]
        self._numbers: dict[int, int] = {}
        openings: dict[str, int] = {}
        for call in (each for each in events if each.kind == "call" and each.data["type"] == "model"):
            if new := [step for step in self._unnamed_around(call.seq) if step not in self._numbers]:
                number = openings.setdefault(_opening(whole(call.seq)), len(openings) + 1)
                self._numbers |= dict.fromkeys(new, number)
        if len(openings) < 2:
            self._numbers.clear()

    def of(self, call: int) -> str | None:
        if not (parent := self._parents[call]):
            return None
        name = str(self._events[parent].data["name"])
        number = next(filter(None, map(self._numbers.get, self._unnamed_around(call))), None)
        if number is None:
            return name
        return f"agent {number}" if name in _UNNAMED else f"agent {number}: {name}"

    def _unnamed_around(self, seq: int) -> Iterator[int]:
        while seq := self._parents[seq]:
            if self._events[seq].kind == "mark" and self._events[seq].data["name"] in _UNNAMED:
                yield seq


def _opening(call: Event) -> str:
    """Its messages, up to the user's first."""
    messages = (views.describe_model(call) or {}).get("messages", [])
    first = next((at for at, each in enumerate(messages) if each.get("role") == "user"), 0)
    return repr(messages[: first + 1])
