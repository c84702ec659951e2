"""Which of the threads that wait for the baton wake now and then, to look at a run that may be stuck.

Only a few do. Thousands would queue for the interpreter's lock faster than it serves them, and the
run would never go on.
"""

import contextlib
from collections.abc import Callable

_MOST = 8

Wake = Callable[[], None]


class Lookouts:
    """Has no lock, so each method changes its own entry first and looks at the others' afterwards."""

    def __init__(self) -> None:
        self._awake: set[Wake] = set()
        self._asleep: dict[Wake, None] = {}

    def takes_on(self, wake: Wake) -> bool:
        """Whether a thread that is about to wait is a lookout. If not, `wake` may have it ask again."""
        if wake not in self._awake:
            self._asleep[wake] = None
            if len(self._awake) >= _MOST:
                return False
            self._awake.add(wake)
            self._asleep.pop(wake, None)
        return True

    def leave(self, wake: Wake) -> None:
        self._awake.discard(wake)
        self._asleep.pop(wake, None)
        if self._asleep and not self._awake:
            # The newest, which is likely to wait the longest.
            with contextlib.suppress(KeyError):
                self._asleep.popitem()[0]()
