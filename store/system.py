"""Windows, where nothing is recorded or read, but where all that an agent imports must still load."""

import os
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
