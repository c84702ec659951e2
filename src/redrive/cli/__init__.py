"""The command line. Each command imports what it needs when it runs."""

import sys
from typing import NoReturn

from redrive.cli.commands import redrive
from redrive.cli.terminal import say
from redrive.store.errors import RedriveError


def main() -> NoReturn:
    try:
        redrive(prog_name="redrive")
    except RedriveError as error:
        say(" ".join(str(error).splitlines()))
    sys.exit(2)
