"""The command line. Each command imports what it needs when it runs."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    if not sys.flags.safe_path:
        # It is the launcher's folder or the working one, and that place belongs to the agent's.
        del sys.path[0]
    from redrive.cli.commands import redrive

    redrive.run()
