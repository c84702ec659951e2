"""What lies far ahead in a log, so that a long window need not be read to its end to find that out."""

from redrive.store.events import Event

_ADMISSIONS = ("chunk", "result", "timer", "wake")


def is_admission(event: Event) -> bool:
    return event.kind in _ADMISSIONS and "at_once" not in event.data and "inner" not in event.data


class Outlook:
    """Is shown every event, in order."""

    # Events that are read at a time, and beyond which an admission counts as far.
    ahead = 1000

    def __init__(self) -> None:
        self.last_choice = -1
        self.last_read: dict[str, int] = {}
        # By the admission before each. None stands for the place where the log is cut.
        self._far: dict[int, Event | None] = {}
        self._latest = -1

    def note(self, event: Event) -> None:
        if (is_cut := "stopped" in event.data) or event.kind == "end" or is_admission(event):
            if event.seq - self._latest > self.ahead:
                self._far[self._latest] = None if is_cut else event
            self._latest = event.seq
        elif event.kind == "read":
            self.last_read[event.data["source"]] = event.seq
        elif event.kind == "choice":
            self.last_choice = event.seq

    def is_far(self, after: int) -> bool:
        """Whether `following` knows what comes after the admission with this number."""
        return after in self._far or after == self._latest

    def following(self, after: int) -> Event | None:
        return self._far.get(after)
