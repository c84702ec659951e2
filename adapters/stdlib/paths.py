"""Which files are the agent's, and what the log calls them.

Nothing here looks at the disk, which on replay may hold other files or none.
"""

import os
import re
import site
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import attrs

from redrive.engine.calls import begin, current_run
from redrive.engine.reads import Kind, read
from redrive.engine.run import ActiveRun
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import acting_as, here

_INSTALLED = tuple(
    os.path.join(folder, "") for folder in (*site.getsitepackages(), os.path.dirname(os.__file__))
)
_ANYONES = re.compile(r"/(site|dist)-packages(/|$)|^/dev/(null|zero|tty|stdout|stderr|fd/|pts/)")
# Libraries look in these once a process, for settings, certificates, caches and source code.
_MACHINES = re.compile(r"/(dev|etc|lib\w*|proc|run|s?bin|sys|usr|System|Library)(/|$)")
_HOUSEKEEPING = re.compile(r"^(/home/[^/]+|/Users/[^/]+|/root)/\.(?!env$)|\.(py[ci]?|pem|crt|so)$")
# These read the program or the machine, and remember what they found.
_AMBIENT = re.compile(
    r"(_?frozen_importlib\w*|importlib|zipimport|pkgutil|linecache|inspect|traceback|warnings|pdb|bdb|ssl"
    r"|mimetypes|zoneinfo|gettext|platform|sysconfig|site|ctypes|multiprocessing|coverage|_?pydev\w*|uuid"
    r"|redrive\.(engine|store|cli|_\w+))(\.|$)"
)
# The second prints a thread's traceback from C, source lines and all.
_AMBIENT_FUNCTIONS = ("realpath", "invoke_excepthook")


@attrs.frozen
class Named:
    name: str
    by_library: bool = False

    def look(self, what: str, fetch: Callable[[], Any]) -> Any:
        """A library's search of the folders above the project goes otherwise in another checkout."""
        invent = (lambda _: fetch()) if self.by_library and os.path.isabs(self.name) else None
        return read(f"{what} {self.name}", fetch, invent, Kind.EXACT)

    def change(self, what: str, args: dict[str, Any], body: Callable[[], Any], *, slow: bool = False) -> Any:
        call = begin("file", f"{what} {self.name}", "write", lambda: args) if here.task else None
        if call is None:
            return body()
        return call.ask(body) if slow else call.ask_at_once(body)


def short(run: ActiveRun, text: str) -> str:
    """From the run's folder, if `text` is a path inside it."""
    for folder in sorted(run.folders, key=len, reverse=True):
        if folder != "/" and (text == folder or text.startswith(f"{folder}/")):
            return text[len(folder) + 1 :] or "."
    return text


def named(path: Any) -> Named | None:
    """None for what is not captured. Only for the agent to ask."""
    run = current_run()
    if run is None or not isinstance(path, str | bytes | os.PathLike):
        return None
    text = os.path.normpath(os.fsdecode(path))
    with acting_as(None):
        origin, name = asker(), short(run, text)
        if not _is_captured(text, name, origin):
            return None
        return Named(run.secrets.scrub_text(name), origin is Origin.LIBRARY)


def is_users(full: str) -> bool:
    """Whether it would be captured, had the agent asked."""
    return _is_captured(full, full.removeprefix(os.path.join(os.getcwd(), "")), asker())


def _is_captured(text: str, name: str, origin: Origin | None) -> bool:
    if origin is None or text.startswith(_INSTALLED) or _ANYONES.search(text):
        return False
    return origin is not Origin.LIBRARY or not (_MACHINES.match(name) or _HOUSEKEEPING.search(name))


def asker() -> Origin | None:
    """Whose code wants a file. None for the parts of Python and redrive that mind their own."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        origin = origin_of(code.co_filename)
        if origin is Origin.PROJECT:
            return origin
        if _AMBIENT.match(frame.f_globals.get("__name__") or "") or code.co_name in _AMBIENT_FUNCTIONS:
            return None
        if origin is Origin.LIBRARY:
            return origin
        frame = frame.f_back
    # A worker thread that was handed `open` itself.
    return Origin.PROJECT
