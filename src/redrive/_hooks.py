"""Puts redrive's patches in place for the length of a run."""

import contextlib
from collections.abc import Iterator

from redrive.adapters.install import install
from redrive.adapters.isolation import unwatched
from redrive.adapters.stdlib import printing
from redrive.engine.guard import client
from redrive.engine.run.calls import BODY
from redrive.store.errors import RedriveError


@contextlib.contextmanager
def hooks() -> Iterator[None]:
    """Installs the adapters and captures printed output. Enter it around anything that drives an agent."""
    if misfit := install():
        raise RedriveError(f"No run can be re-driven here: {misfit.with_fix}.")
    if client.is_supervised:
        unwatched.begin()
    # A run begun by a tool's body is a run of its own.
    token = BODY.set(None)
    try:
        with printing.captured():
            yield
    finally:
        BODY.reset(token)
