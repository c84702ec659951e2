"""What redrive needs from the operating system: hooks for forks, and new interpreters.

Nothing is recorded or read on Windows, but all that an agent imports must still load there.
"""

import os
import sys
from collections.abc import Callable

try:
    import fcntl  # noqa: F401
except ImportError:
    IS_WINDOWS = True
else:
    # Some programs bring a stand-in for that module.
    IS_WINDOWS = not hasattr(os, "fork")

USE_WSL = "use redrive under WSL, the Windows Subsystem for Linux"


def after_fork(in_child: Callable[[], object]) -> None:
    if not IS_WINDOWS:
        os.register_at_fork(after_in_child=in_child)


def python_command(main: Callable[[], object], *args: object) -> list[str]:
    """The command that calls `main` in a new interpreter, with this one's import path and its -O and -B."""
    path = [os.path.abspath(each) for each in sys.path if isinstance(each, str)]
    code = f"import sys; sys.path[:] = {path!a}; import {main.__module__} as it; it.{main.__name__}()"
    flags = ["-P", *["-O"] * sys.flags.optimize, *["-B"] * sys.dont_write_bytecode]
    return [sys.executable, *flags, "-c", code, *map(str, args)]
