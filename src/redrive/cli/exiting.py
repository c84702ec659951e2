"""How a command ends when it cannot go on."""

import sys
from typing import Any, NoReturn

import click

from redrive.cli.terminal import say
from redrive.store.errors import RedriveError


class _Interrupted(BaseException):
    """Gets Ctrl-C past click, which would make it exit 1, the code of a divergence."""


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            raise _Interrupted from None

    def run(self) -> NoReturn:
        try:
            self.main(prog_name="redrive")
        except (RedriveError, OSError) as error:
            say(" ".join(str(error).splitlines()))
        except MemoryError as error:
            say(f"ran out of memory{f': {error}' if error.args else ''}. Give this process more.")
        except _Interrupted:
            # Python then cleans up and ends by the signal, as the shell expects.
            sys.excepthook = lambda *_: None
            raise KeyboardInterrupt from None
        sys.exit(2)
