"""The command line. Each command imports what it needs when it runs."""

import sys
from typing import NoReturn

from redrive.store.system import IS_WINDOWS, USE_WSL


def main() -> NoReturn:
    if IS_WINDOWS:
        print(f"redrive: its commands do not work on Windows; {USE_WSL}.", file=sys.stderr)
        sys.exit(2)
    if not sys.flags.safe_path:
        # It is the launcher's folder or the working one, and that place belongs to the agent's.
        del sys.path[0]
    if sys.argv[1:2] == ["record"]:
        from redrive.cli import restart

        # Before click is loaded, which the restart would only throw away.
        restart.take_a_hash_seed()
    from redrive.cli.commands import redrive

    redrive.run()
