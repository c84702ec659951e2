"""The command line. `commands` lists the commands, and each has its options and its body in one module.

Those modules import whatever is slow to load inside their functions: a command's `--help` needs none of it,
and some commands restart Python before they do any work.
"""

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
    if sys.argv[1:2] == ["replay"] and sys.platform == "linux":
        _fork_for_the_guard()
    from redrive.cli.commands import redrive

    redrive.run()


def _fork_for_the_guard() -> None:
    """Forks while the process is still small. The child goes on, and the parent becomes its supervisor."""
    from redrive.engine.guard import early

    pid, channel = early.fork_for_good()
    if not pid:
        return early.hand_on(channel)
    import socket

    from redrive.engine.guard import folder
    from redrive.engine.guard.supervisor import main_loop

    main_loop.supervise_and_exit(pid, socket.socket(fileno=channel), folder.unused_name(), None, _say_late)


def _say_late(line: str) -> None:
    from redrive.cli.terminal import say_late

    say_late(line)
