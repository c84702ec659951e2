"""How far a long move has got, on standard error."""

import sys

from redrive.scheduler import real

# Seconds before the first word, and between two lines where they cannot overwrite each other.
_QUIET, _BETWEEN_LINES = 0.3, 2.0
_BAR = 24


class Progress:
    def __init__(self) -> None:
        self._due: float | None = None
        self._is_shown = False

    def __call__(self, reached: int, goal: int) -> None:
        now, is_terminal = real.monotonic(), sys.stderr.isatty()
        if self._due is None:
            self._due = now + (_QUIET if is_terminal else _BETWEEN_LINES)
        if now < self._due:
            return
        reached = min(reached, goal)
        words = f"Re-driving: event {reached:,} of {goal:,}" if reached else "Starting the agent"
        if is_terminal:
            filled = _BAR * reached // max(goal, 1)
            sys.stderr.write(f"\r\x1b[K[{'#' * filled}{'-' * (_BAR - filled)}] {words}")
            self._is_shown = True
        elif reached:
            sys.stderr.write(f"{words}\n")
            self._due = now + _BETWEEN_LINES
        sys.stderr.flush()

    def clear(self) -> None:
        if self._is_shown:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
        self._due, self._is_shown = None, False
