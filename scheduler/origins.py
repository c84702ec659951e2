"""Whose code something is: the user's, a library's, or that of Python and redrive.

`origin_of` decides it for a file. Each test of a module, class or frame is built on that one.
"""

import enum
import functools
import importlib.util
import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from types import FrameType

import outcome

from redrive.scheduler.modules import owners_in
from redrive.scheduler.task import ambient


class Origin(enum.Enum):
    """The three owners that a piece of code can have."""

    PLUMBING = "the standard library, trio, anyio and redrive"
    LIBRARY = "any other installed package"
    PROJECT = "the user's own files"


def _folders(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple({os.path.join(os.path.realpath(path), "") for path in paths})


_INSTALLED = _folders([*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")])
_STDLIB = _folders([os.path.dirname(os.__file__), sysconfig.get_config_var("DESTSHARED") or os.__file__])
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OWN = _folders(
    [
        *(os.path.join(_PACKAGE, part) for part in ("", "adapters", "engine", "scheduler", "store")),
        # Not imported, since reading a log needs none of it.
        *getattr(importlib.util.find_spec("trio"), "submodule_search_locations", ()),
        *outcome.__path__,
    ]
)
_EXAMPLES = _folders([os.path.join(_PACKAGE, "examples")])
_IN_PACKAGES = re.compile(r".*/(?:site|dist)-packages/(.*)", re.DOTALL)
# Installed packages and modules that count as the user's own, since an agent of this process is in them.
_adopted: frozenset[str] = frozenset()


_real_folder = functools.cache(os.path.realpath)


def realpath(filename: str) -> str:
    """`os.path.realpath` with a cache by folder: every loaded module is asked about, and they share a few.

    The file hooks recognise this function by its name, and log nothing that it looks at.
    """
    if not os.path.isabs(filename) or os.path.islink(filename):
        return os.path.realpath(filename)
    folder, name = os.path.split(filename)
    return os.path.join(_real_folder(folder), name)


@functools.cache
def origin_of(filename: str) -> Origin:
    """Whose file this is. Code without a file, such as `<stdin>`, is the user's unless it is generated."""
    if filename.startswith("<"):
        return Origin.PLUMBING if filename.startswith(("<frozen ", "<attrs ")) else Origin.PROJECT
    path = realpath(filename)
    if path.startswith(_EXAMPLES):
        return Origin.PROJECT
    if path.startswith(_OWN):
        return Origin.PLUMBING
    if (inner := _installed_as(path)) is None:
        return Origin.PLUMBING if path.startswith(_STDLIB) else Origin.PROJECT
    if inner.startswith("anyio/"):
        return Origin.PLUMBING
    return Origin.PROJECT if _is_in_adopted(inner) else Origin.LIBRARY


def is_users_file(filename: str) -> bool:
    return origin_of(filename) is Origin.PROJECT


def is_users_frame(frame: FrameType | None) -> bool:
    return frame is not None and origin_of(frame.f_code.co_filename) is Origin.PROJECT


def is_users_source(file: object) -> bool:
    """Whether `file` names a `.py` file of the user's, whose text can therefore be kept or parsed."""
    return isinstance(file, str) and file.endswith(".py") and origin_of(file) is Origin.PROJECT


def is_users_module(module: object) -> bool:
    """`__main__` always counts, since in a notebook or at the prompt it has no file."""
    file = _file_of(module)
    return bool(file and is_users_file(file)) or getattr(module, "__dict__", {}).get("__name__") == "__main__"


def _origin_of_class(cls: type) -> Origin:
    name = cls.__module__
    if name == "__main__":
        return Origin.PROJECT
    if file := _file_of(sys.modules.get(name)):
        return origin_of(file)
    # A native class may give no real name for its module.
    return Origin.PLUMBING if str(name).partition(".")[0] in sys.stdlib_module_names else Origin.LIBRARY


_cached_origin_of_class = functools.lru_cache(1024)(_origin_of_class)
# Whose module defines the class. The annotation is for mypy, which takes a class to be unhashable.
origin_of_class: Callable[[type], Origin] = _cached_origin_of_class


def is_users_class(cls: type) -> bool:
    return origin_of_class(cls) is Origin.PROJECT


def _file_of(module: object) -> str | None:
    """Looks in `__dict__`, so as not to set off a lazy module."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None


def loaded_files() -> dict[str, str]:
    """The source file of each loaded module of the user's, by the module's name."""
    files = {name: _file_of(module) for name, module in sys.modules.copy().items()}
    return {name: file for name, file in files.items() if file and is_users_source(file)}


def installed_as(filename: str) -> str | None:
    """The file's path from the folder it was installed in, if it is a library's or an adopted package's."""
    path = realpath(filename)
    inner = None if path.startswith(_OWN) else _installed_as(path)
    return None if origin_of(filename) is Origin.PLUMBING else inner


def _installed_as(path: str) -> str | None:
    return _in_packages(path) or (None if path.startswith(_STDLIB) else _installed_in_place(path))


def _in_packages(path: str) -> str | None:
    if found := _IN_PACKAGES.match(path):
        return found[1]
    return next((path.removeprefix(folder) for folder in _INSTALLED if path.startswith(folder)), None)


@ambient
def _installed_in_place(path: str) -> str | None:
    """Finds a file that `pip install --target` installed, perhaps among the user's own files."""
    for entry in map(os.path.abspath, map(str, sys.path[:])):
        if path.startswith(folder := os.path.join(_real_folder(entry), "")):
            inner = path.removeprefix(folder)
            if inner.partition("/")[0] in owners_in(folder):
                return inner
    return None


def adopt(packages: Iterable[str]) -> None:
    """Makes installed packages count as the user's. It lasts as long as the process, as the caches do."""
    global _adopted
    if not _adopted.issuperset(packages := set(packages)):
        _adopted |= packages
        origin_of.cache_clear()
        _cached_origin_of_class.cache_clear()


def adopted() -> frozenset[str]:
    return _adopted


def is_adopted(path: str) -> bool:
    """Whether a path lies in an adopted package, judged by its text alone."""
    return bool(_adopted and (inner := _in_packages(path)) and _is_in_adopted(inner))


def _is_in_adopted(inner: str) -> bool:
    module = f"{inner.replace('/', '.')}."
    return any(module.startswith(f"{package}.") for package in _adopted)


def short_path(filename: str) -> str:
    """Relative to the working folder, where the file is inside it."""
    return filename.removeprefix(os.path.join(os.getcwd(), ""))


def users_lines(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    """The user's frames among `frames`, or all of them if none is the user's."""
    frames = list(frames)
    own = [each for each in frames if is_users_frame(each[0])]
    return [
        f"{short_path(frame.f_code.co_filename)}:{line}, in {frame.f_code.co_name}"
        for frame, line in own or frames
    ]


def own_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """The first of the user's frames, if there is one."""
    own = [each for each in frames if is_users_frame(each[0])]
    return users_lines(own)[0] if own else None


def innermost_line(frame: FrameType) -> str:
    return users_lines(traceback.walk_stack(frame))[0]
