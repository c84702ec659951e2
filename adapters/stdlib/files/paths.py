"""Decides which files are captured, and what the log calls them.

All are, except those that a library keeps for itself in the machine's folders, the hidden folders of a home,
or its own package. It reads those once per process, and they hold credentials and huge caches. So they are
left to the world, which in a replay is sealed.

Nothing here looks at the disk, which in a replay may hold other files or none.
"""

import dis
import functools
import inspect
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import attrs

from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import begin, current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.modules import LIBRARY_FOLDERS, PYTHON_PREFIXES
from redrive.scheduler.origins import Origin, is_adopted, is_users_frame, origin_of
from redrive.scheduler.task import acting_as, here

# Such as a conda environment, which has its own certificates and settings.
_PYTHONS = tuple(set(PYTHON_PREFIXES) - {"/"})
_PACKAGES = re.compile(r"/(site|dist)-packages(/|$)")
_STREAMS = re.compile(r"/dev/(null|zero|tty|stdout|stderr|fd/[012])")
_MACHINES = re.compile(r"/(dev|etc|lib(32|64|exec)?|proc|run|s?bin|sys|usr|System|Library)(/|$)")
HIDDEN_AT_HOME = re.compile(r"(/home/[^/]+|/Users/[^/]+|/root)/\.(?!env$)")
_CODE_OR_CERTIFICATE = re.compile(r"\.(py[ci]?|pem|crt|so)$")
# These read the program or the machine, and remember what they found.
_AMBIENT_READERS = re.compile(
    r"(importlib(?!\.resources)|zipimport|pkgutil|linecache|inspect|traceback|warnings|pdb|bdb|ssl|mimetypes"
    r"|zoneinfo|gettext|platform|sysconfig|site|redrive\.(engine|cli|_\w+))(\.|$)"
)
# These also keep files of their own.
_AMBIENT_WRITERS = re.compile(
    r"(_?frozen_importlib\w*|importlib\._bootstrap\w*|ctypes|multiprocessing(?!\.(pool|dummy|process))"
    r"|coverage|_?pydev\w*|uuid|redrive\.store)(\.|$)"
)
_AMBIENT = re.compile(f"{_AMBIENT_READERS.pattern}|{_AMBIENT_WRITERS.pattern}")
# pytest's importer. As with Python's own, a replay must run today's code.
_REWRITER = "_pytest.assertion.rewrite"
# The second prints a thread's traceback from C, source lines and all.
_AMBIENT_FUNCTIONS = ("realpath", "invoke_excepthook")

# What runs with the first capture rules left out: whoever asked, if a library asked, and by who asked.
_ONCE_ANYONES = re.compile(r"/(site|dist)-packages(/|$)|^/dev/(null|zero|tty|stdout|stderr|fd/|pts/)")
_ONCE_LIBRARIES = re.compile(
    rf"^/lib\w*(/|$)|^{_MACHINES.pattern}|^{HIDDEN_AT_HOME.pattern}|{_CODE_OR_CERTIFICATE.pattern}"
)
_ONCE_AMBIENT = re.compile(rf"{_AMBIENT.pattern}|(importlib|multiprocessing)(\.|$)")

# Among the places of libraries' files, those that a run's agent has filled, or has named to a library.
_filled: weakref.WeakKeyDictionary[ActiveRun, set[str]] = weakref.WeakKeyDictionary()
_named: weakref.WeakKeyDictionary[ActiveRun, set[str]] = weakref.WeakKeyDictionary()
_hooks: dict[Callable[..., Any], Callable[..., Any]] = {}


@attrs.frozen
class CapturedPath:
    """A captured file, under its name in the log."""

    name: str
    by_library: bool = False
    # Whether another process may ask where this one did not, or by another path. The disk then answers.
    may_be_unlogged: bool = False

    def look(self, what: str, fetch: Callable[[], Any]) -> Any:
        """Logs a read of the file. A library's search above the project may differ in another checkout."""
        is_search = self.by_library and os.path.isabs(self.name)
        invent = (lambda _: fetch()) if is_search or self.may_be_unlogged else None
        return read(f"{what} {self.name}", fetch, invent, Kind.EXACT)

    def change(self, what: str, args: dict[str, Any], body: Callable[[], Any], *, slow: bool = False) -> Any:
        """Makes a change to the file as a write call."""
        call = begin("file", f"{what} {self.name}", "write", lambda: args) if here.task else None
        if call is None:
            return body()
        return call.ask(body) if slow else call.ask_at_once(body)


def short(run: ActiveRun, text: str) -> str:
    """Makes `text` relative to the run's folder, if it is a path inside it."""
    for folder in sorted(run.files.folders, key=len, reverse=True):
        if folder != "/" and (text == folder or text.startswith(f"{folder}/")):
            return text[len(folder) + 1 :] or "."
    return text


def to_read(path: Any) -> CapturedPath | None:
    """Names a file that the agent is to read. None if it is not captured."""
    return _captured(path, changing=False, spare_libraries=True)


def to_change(path: Any) -> CapturedPath | None:
    """Names a file that the agent is to change. If this returns None, `as_the_world` makes the change."""
    return _captured(path, changing=True, spare_libraries=True)


def named(path: Any) -> CapturedPath | None:
    """Like `to_change`, but also names a library's own file. For changes that cannot be diverted."""
    return _captured(path, changing=True, spare_libraries=False)


def _captured(path: Any, *, changing: bool, spare_libraries: bool) -> CapturedPath | None:
    run = current_run()
    if run is None or not isinstance(path, str | bytes | os.PathLike):
        return None
    text = os.path.normpath(os.fsdecode(path))
    with acting_as(None):
        name = short(run, text)
        if run.capture_rules < Since.ALL_FILE_ACCESS:
            return _as_first_captured(run, text, name)
        if _STREAMS.fullmatch(text) or (origin := asker(changing=changing)) is None:
            return None
        by_library, is_apart = origin is Origin.LIBRARY, _is_among_libraries(text, name)
        is_asked_once = is_apart or (by_library and bool(_CODE_OR_CERTIFICATE.search(name)))
        if is_asked_once and _is_within(name, _filled.get(run, set())):
            is_asked_once = False
        elif is_apart and by_library and spare_libraries and not _is_agents(run, text, name):
            return None
        # The agent's package may be installed elsewhere by the time of a replay.
        may_be_unlogged = not changing and (is_asked_once or is_adopted(text))
        return CapturedPath(run.secrets.scrub_text(name), by_library, may_be_unlogged)


def notice_content(file: CapturedPath) -> None:
    """Notes that the agent is filling this file or folder.

    A replay will not, so reading it must be logged.
    """
    name = file.name
    if (run := current_run()) and (
        _is_among_libraries(os.path.join("/", name), name) or _CODE_OR_CERTIFICATE.search(name)
    ):
        _filled.setdefault(run, set()).add(name)


def _as_first_captured(run: ActiveRun, text: str, name: str) -> CapturedPath | None:
    origin = _asker(_ONCE_AMBIENT)
    if origin is None or text.startswith(LIBRARY_FOLDERS) or _ONCE_ANYONES.search(text):
        return None
    if origin is Origin.LIBRARY and _ONCE_LIBRARIES.search(name):
        return None
    return CapturedPath(run.secrets.scrub_text(name), origin is Origin.LIBRARY)


def _is_among_libraries(text: str, name: str) -> bool:
    """Whether libraries keep their own files at this path. `name` is the path from the run's folder."""
    if is_installed(text):
        return not is_adopted(text)
    return name.startswith(_PYTHONS) or bool(_MACHINES.match(name) or HIDDEN_AT_HOME.match(name))


def is_installed(path: str) -> bool:
    return path.startswith(LIBRARY_FOLDERS) or bool(_PACKAGES.search(path))


def _is_within(name: str, places: set[str]) -> bool:
    while name not in places:
        name, found, _ = name.rpartition("/")
        if not found:
            return False
    return True


def _is_agents(run: ActiveRun, text: str, name: str) -> bool:
    """Whether the path lies beside the agent's code, or the agent has told a library of it."""
    places = _named.setdefault(run, set())
    if _is_within(name, places):
        return True
    for given in _given_to_library():
        place = os.path.normpath(os.path.expanduser(given) if given.startswith("~") else given)
        if _is_within(text, {place}) and _is_among_libraries(place, short(run, place)):
            places.add(short(run, place))
            return True
    return False


def _given_to_library() -> Iterator[str]:
    """Yields the folder of the user's nearest code, and the paths among the arguments of its current call."""
    called = sys._getframe()
    while (caller := called.f_back) and not is_users_frame(caller):
        called = caller
    if caller is None:
        return
    yield os.path.dirname(caller.f_code.co_filename)
    values = called.f_locals
    for value in (values.get(name) for name in _unchanged_parameters(called.f_code)):
        each_of = value if type(value) is tuple else value.values() if type(value) is dict else (value,)
        for each in each_of:
            if type(each) in (str, bytes) or type(each).__module__.startswith("pathlib"):
                yield os.fsdecode(each)


@functools.lru_cache(256)
def _unchanged_parameters(code: CodeType) -> list[str]:
    """Returns the parameters that `code` never assigns to.

    Any other may hold the library's default by now.
    """
    stored = [step.argval for step in dis.get_instructions(code) if step.opname.startswith("STORE_")]
    assigned = {name for names in stored for name in (names if isinstance(names, tuple) else [names])}
    named, rest, keywords = inspect.getargs(code)
    return [name for name in (*named, rest, keywords) if name and name not in assigned]


def noting_hooks(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Remembers each function's hook for `as_the_world`.

    Looking it up by name might find the program's wrapper.
    """
    _hooks.update(pairs)
    return pairs


def as_the_world(path: Any, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Makes a change that is not captured, through the hook that diverts it if the caller is sealed."""
    task, run = here.task, current_run()
    with acting_as(None):
        if task and run and isinstance(path, str | bytes | os.PathLike):
            text = os.path.normpath(os.fsdecode(path))
            if not _STREAMS.fullmatch(text) and asker(changing=True) is not None:
                what = f"{original.__name__} {short(run, text)}"
                run.mark(task, "housekeeping", text=run.secrets.scrub_text(what))
        # Under the guard, `open` has one more layer.
        hook = _hooks.get(original) or _hooks.get(inspect.unwrap(original), original)
        return hook(*args, **kwargs)


def asker(*, changing: bool = False) -> Origin | None:
    """Returns whose code wants a file.

    None for the parts of Python and redrive that use files of their own.
    """
    return _asker(_AMBIENT_WRITERS if changing else _AMBIENT)


def _spares_rewriter() -> bool:
    run = here.thread and here.thread.scheduler.world
    return isinstance(run, ActiveRun) and run.capture_rules >= Since.REAL_STACKS


def is_rewriter_asking() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame and origin_of(frame.f_code.co_filename) is Origin.PLUMBING:
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == _REWRITER and _spares_rewriter()


def _asker(ambient: re.Pattern[str]) -> Origin | None:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        origin = origin_of(code.co_filename)
        if module == _REWRITER and _spares_rewriter():
            return None
        # The program may be one of Python's own, as with `-m json.tool`.
        if origin is Origin.PROJECT or (module == "__main__" and ambient is not _ONCE_AMBIENT):
            return Origin.PROJECT
        if ambient.match(module) or code.co_name in _AMBIENT_FUNCTIONS:
            return None
        if origin is Origin.LIBRARY:
            return origin
        frame = frame.f_back
    # A worker thread that was handed `open` itself.
    return Origin.PROJECT
