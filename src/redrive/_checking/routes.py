"""Chooses the runs to check: some of the first of each route, and then one now and again."""

import collections
import os
import re
import sys

from redrive.scheduler import real

# The first is cold. Later ones show what requests leave behind for each other.
_FIRST = (1, 2, 3, 5, 10)
# Seconds between two later ones.
_PAUSE = 600.0
# Of a scanner's paths, or of names in them, there is no end.
_MOST_ROUTES = 64
_PARAMETER = re.compile(r"(?<=/)[^/]*[\d@%][^/]*")

_seen: collections.Counter[str] = collections.Counter()
_latest = 0.0


def route_of(title: str) -> str:
    """A request's method and path, less whatever looks like a parameter."""
    return _PARAMETER.sub(lambda found: found[0] if re.fullmatch(r"v\d", found[0]) else "*", title)[:200]


def is_due(route: str) -> bool:
    """Counts a run of this route, and says whether to check it. Only Linux has the guard that this needs."""
    global _latest
    if sys.platform != "linux" or os.environ.get("REDRIVE_CHECK", "").lower() in ("0", "false", "no"):
        return False
    if route in _seen or len(_seen) < _MOST_ROUTES:
        _seen[route] += 1
    if _seen[route] not in _FIRST and real.monotonic() < _latest + _PAUSE:
        return False
    _latest = real.monotonic()
    return True
