"""How a rerun or a fork differs from its recording."""

import fnmatch
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from redrive.engine.run.calls import Call

# Gives what a call's body would, one answer after another.
Values = Callable[[Call], Iterator[Any]]
# Files and databases are used through objects that a recorded call has opened.
CAN_BE_LIVE = ("tool", "model", "http", "process")


@attrs.frozen
class RerunPlan:
    """The user's options for a rerun or a fork."""

    # The events before this one are replayed. 0 makes it a rerun.
    at: int = 0
    live_models: bool = True
    # Globs of the names of calls as `show` prints them, such as `refund` or `POST /refunds`.
    live: Sequence[str] = ()
    live_writes: Sequence[str] = ()
    fakes: object = None
    # By the `seq` of the recorded call.
    edits: Mapping[int, Values] = attrs.Factory(dict)
    # Paths of arguments, and names of written files, that need not match.
    ignore: Sequence[str] = ()
    todays_files: bool = True
    # Gives the URL and the body to send for a model call, or None to leave it.
    on_wire: Callable[[str, bytes], tuple[str, bytes] | None] | None = None

    def is_live(self, call: Call) -> bool:
        """Whether the options make this call live. For a write, even a model's, only `live_writes` can."""
        if call.type not in CAN_BE_LIVE:
            return False
        if call.type == "process":
            # As with a GET, `*` is not the user's word for it.
            return matches(
                process_of(call.name), [each for each in self.live_writes if each.startswith("process")]
            )
        if matches(call.name, self.live_writes):
            return True
        if call.is_guess:
            # `*` asks for the reads, and it is redrive that takes a GET for one. `GET *` is the user's word.
            method = call.name.partition(" ")[0]
            return matches(call.name, [glob for glob in self.live if glob.startswith(method)])
        is_wanted = (call.type == "model" and self.live_models) or matches(call.name, self.live)
        return call.effect == "read" and is_wanted

    def allows_inside(self, call: Call) -> bool:
        """Whether a live body may make this call. A live read may POST, but not do what is known to write."""
        is_known_write = call.effect == "write" and call.type in ("tool", "model")
        return not is_known_write or any(
            matches(each.name, self.live_writes) for each in (call, call.outermost)
        )


def process_of(name: str) -> str:
    """The name of the call that started the process with which a call or a read of this name deals."""
    return " ".join(name.split()[:2])


def matches(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in globs)
