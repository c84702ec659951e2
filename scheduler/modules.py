"""Looking into a library that the program may or may not use."""

import sys
from typing import Any


def imported(name: str) -> Any:
    """The module, or None. A thread that is still importing it has put it in `sys.modules` already."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module
