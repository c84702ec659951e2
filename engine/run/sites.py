"""Where in the program a read or a call is made."""

import functools
import linecache
import sys
import zlib
from types import CodeType, FrameType

import attrs

from redrive.scheduler.origins import Origin, is_users_module, origin_of, short_path
from redrive.scheduler.task import here
from redrive.scheduler.unwinding import EDGE, GUESTS_EDGES


@attrs.frozen(slots=False)
class Site:
    """A line of code, named so that a replay still recognises it after edits elsewhere."""

    function: str
    # Stands for the line's text, which survives edits elsewhere as its number does not.
    checksum: int
    file: str
    line: int
    origin: Origin

    @functools.cached_property
    def text(self) -> str:
        return f"{short_path(self.file)}:{self.line}, in {self.function.rpartition(':')[2]}"

    @property
    def module(self) -> str:
        return self.function.partition(":")[0]

    @property
    def suffix(self) -> str:
        return f" at {self.text}" if self.file else ""

    def __str__(self) -> str:
        return self.text if self.file else "no line of yours"


NOWHERE = Site("", 0, "", 0, Origin.PLUMBING)
_sites: dict[tuple[int, int], tuple[CodeType, Site]] = {}
_MOST_SITES = 100_000
_EDGES = {EDGE, "ServedRun.within"}
# Frames beyond these belong to whoever runs the loop, not to its task.
_TASKS_EDGES = _EDGES | {"Handle._run", "unrolled_run"}
_GUESTS_EDGES = _TASKS_EDGES | GUESTS_EDGES
# An enum's members are slow to look up.
_PLUMBING, _PROJECT = Origin.PLUMBING, Origin.PROJECT


def nearest_site(*, project_first: bool = False, else_at: Site | None = None, skip: int = 0) -> Site:
    """The nearest frame outside the plumbing, or the nearest of the user's own if there is one.

    `else_at` is where the task was started, and serves if none of the task's frames is the user's.
    `skip` counts the frames above the caller's that are sure to be redrive's: a look at one is slow.
    """
    frame: FrameType | None = sys._getframe(2 + skip)
    library, thread = None, here.thread
    edges = _GUESTS_EDGES if thread and thread.is_guest else _TASKS_EDGES if else_at else _EDGES
    while frame:
        code = frame.f_code
        origin = origin_of(code.co_filename)
        if origin is _PLUMBING:
            if code.co_qualname in edges:
                break
        elif not project_first or (origin is _PROJECT and not _is_a_librarys(frame, code)):
            return _site_of(frame, code, origin)
        else:
            library = library or frame
        frame = frame.f_back
    return else_at or (_site_of(library, library.f_code, Origin.LIBRARY) if library else NOWHERE)


def _is_a_librarys(frame: FrameType, code: CodeType) -> bool:
    """Whether it is code with no file that a library has generated, as SQLAlchemy does its decorators."""
    if code.co_filename[0:1] != "<":
        return False
    module = sys.modules.get(frame.f_globals.get("__name__", ""))
    return module is not None and not is_users_module(module)


def _site_of(frame: FrameType, code: CodeType, origin: Origin) -> Site:
    key = id(code), frame.f_lasti
    if known := _sites.get(key):
        return known[1]
    if len(_sites) > _MOST_SITES:
        _sites.clear()
    function = f"{frame.f_globals.get('__name__')}:{code.co_qualname}"
    checksum = _checksum(linecache.getline(code.co_filename, frame.f_lineno or 0))
    site = Site(function, checksum, code.co_filename, frame.f_lineno or 0, origin)
    # Keeping the code keeps its address from being used again.
    _sites[key] = code, site
    return site


def _checksum(line: str) -> int:
    return zlib.crc32(line.strip().encode(errors="replace"))


@functools.lru_cache(256)
def checksums_in(file: str) -> frozenset[int]:
    return frozenset(map(_checksum, linecache.getlines(file)))
