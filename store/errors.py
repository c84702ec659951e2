"""Errors that a user can act on."""


class RedriveError(Exception):
    """redrive could not do what was asked. The message is one line that names the cause."""
