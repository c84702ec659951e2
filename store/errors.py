"""Errors that a user can act on."""


class RedriveError(Exception):
    """redrive could not do what was asked. The message is one line that names the cause."""


class DamagedRun(RedriveError):
    """A run is not as it was written. `event` is the first in doubt, if that can be told."""

    def __init__(self, message: str, event: int | None = None) -> None:
        super().__init__(message)
        self.event = event


class Disconnected(RedriveError):
    """The client of a served run left before its agent had ended."""
