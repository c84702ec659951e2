"""Hooks the functions of `os`, `shutil` and `pathlib` that look at or change files without opening them.

That includes the working folder: the agent may move into one that it made, and that a replay therefore lacks.
"""

import contextlib
import functools
import os
import pathlib
import shutil
import stat
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.isolation import write_overlay
from redrive.adapters.proxies import caller_module, leak
from redrive.adapters.stdlib.files import descriptors, paths, written_modules
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.engine.events.rules import Since
from redrive.engine.guard import client
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching import rebinding
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here

_BRIEF = "remove unlink rename replace mkdir rmdir link symlink mkfifo mknod truncate ftruncate"
_ATTRIBUTES = "chmod fchmod lchmod chown fchown lchown chflags lchflags utime setxattr removexattr"
_SLOW = "copyfile copymode copystat copy copy2 copytree move rmtree make_archive unpack_archive"
_MOVING = ("rename", "replace", "move", "copyfile", "copy", "copy2", "copytree", "unpack_archive")
_PATH_KEYWORDS = ("path", "fd", "src", "dst", "base_name", "filename")

# For each run whose agent has moved: whether the process could follow.
_followed: weakref.WeakKeyDictionary[ActiveRun, bool] = weakref.WeakKeyDictionary()


def named(path: Any, dir_fd: int | None = None) -> CapturedPath | None:
    """Names a path or a descriptor that is to be looked at. None if it is not captured."""
    if file := descriptors.opened(path):
        return file.file
    return paths.to_read(descriptors.whole_path("." if path is None else path, dir_fd))


def _looking(what: str, pack: Callable[[Any], Any], unpack: Callable[[Any], Any]) -> Callable[..., Any]:
    def for_agent(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        file = named(args[0] if args else kwargs.get("path", kwargs.get("fd")), kwargs.get("dir_fd"))
        if file is None:
            return original(*args, **kwargs)
        source = " ".join([what, *map(str, args[1:])])
        found = unpack(file.look(source, lambda: pack(original(*args, **kwargs))))
        if what.endswith("stat") and args and caller_module() == "tarfile":
            size = descriptors.size_in_replay(file, args[0]) if stat.S_ISREG(found.st_mode) else None
            if size is not None:
                parts, more = pack(found)
                return unpack(((*parts[: stat.ST_SIZE], size, *parts[stat.ST_SIZE + 1 :]), more))
        return found

    return for_agent


class DirEntry:
    """A stand-in for `os.DirEntry`, which cannot be built from its parts."""

    def __init__(self, folder: Any, name: Any, inode: int, link: bool, is_dir: bool, is_file: bool) -> None:
        self.name, self._fd = name, folder if isinstance(folder, int) else None
        self.path = name if self._fd is not None else os.path.join(folder, name)
        self._inode, self._link, self._dir, self._file = inode, link, is_dir, is_file

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def inode(self) -> int:
        return self._inode

    def is_symlink(self) -> bool:
        return self._link

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._dir and (follow_symlinks or not self._link)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._file and (follow_symlinks or not self._link)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, dir_fd=self._fd, follow_symlinks=follow_symlinks)


class _Scan(contextlib.AbstractContextManager["_Scan"]):
    """A stand-in for the iterator that `os.scandir` returns."""

    def __init__(self, entries: list[DirEntry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> "_Scan":
        return self

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def close(self) -> None:
        self._entries = iter(())

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _parts(entry: os.DirEntry[Any]) -> list[Any]:
    try:
        kinds = [entry.is_symlink(), entry.is_dir(), entry.is_file()]
    except OSError:
        # A link that leads round in a circle, or to where we may not look.
        kinds = [True, False, False]
    return [entry.name, entry.inode(), *kinds]


def _scandir(original: Callable[..., Any], path: Any = None) -> Any:
    if (file := named(path)) is None:
        return original(path)
    found = file.look("scan", lambda: list(map(_parts, original(path))))
    folder = "." if path is None else path if isinstance(path, int) else os.fspath(path)
    return _Scan([DirEntry(folder, *parts) for parts in found])


def _changed(given: list[Any]) -> list[CapturedPath | None]:
    """Names the file behind each of a function's first arguments, where it is captured."""
    if given and type(given[0]) is int:
        descriptors.leak_if_foreign(given[0])
        return [file.file if (file := descriptors.opened(given[0])) else None]
    return [paths.to_change(each) for each in given]


def _changing(original: Callable[..., Any], *args: Any, slow: bool, **kwargs: Any) -> Any:
    what, run = original.__name__, current_run()
    if run is None:
        return original(*args, **kwargs)
    given = [*args, *(kwargs[key] for key in _PATH_KEYWORDS if key in kwargs)][:2]
    folder = kwargs.get("dir_fd")
    # The text of a link is no path from that folder.
    folders = (
        kwargs.get("src_dir_fd", None if what == "symlink" else folder),
        kwargs.get("dst_dir_fd", folder),
    )
    given = list(map(descriptors.whole_path, given, folders))
    files = _changed(given)
    found = [each for each in files if each]
    if not found:
        return paths.as_the_world(next(iter(given), None), original, *args, **kwargs)
    # A package that something is copied out of may be installed elsewhere by the time of a replay.
    is_from_package = (
        what.startswith("copy")
        and run.capture_rules >= Since.ALL_FILE_ACCESS
        and paths.is_installed(found[0].name)
    )
    file = found[-1] if is_from_package else found[0]

    def plain(value: Any) -> Any:
        return paths.short(run, os.fsdecode(value)) if isinstance(value, str | os.PathLike) else value

    if len(files) > 1 and what in _MOVING and (target := files[1]):
        written_modules.notice(target)
    options = {key: plain(each) for key, each in kwargs.items() if not (callable(each) or key.endswith("fd"))}
    logged = {"args": [plain(each) for each in args[1:]], **options}
    result = file.change(what, logged, lambda: original(*args, **kwargs), slow=slow)
    if what == "mkdir" and client.is_supervised:
        with acting_as(None):
            client.make_folder(os.path.abspath(os.fsdecode(given[0])))
    return result


def _temporary_folder(original: Callable[[], Any]) -> Any:
    """One read, since finding the folder writes a file, once per process."""
    return read("temporary folder", original, lambda made_up: original())


def _those_in(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


def _as_one_change(method: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `Path.copy` or `Path.move` a single write, since they hand descriptors to the kernel."""

    def without_result(*args: Any, **kwargs: Any) -> None:
        method(*args, **kwargs)

    def changing(path: Any, target: Any, **options: Any) -> Any:
        if here.task is None:
            return method(path, target, **options)
        _changing(without_result, path, target, slow=True, **options)
        # Not from the log, since a run may be replayed in another checkout.
        return target if hasattr(target, "with_segments") else path.with_segments(target)

    without_result.__name__ = method.__name__
    return changing


def _statx(original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
    """A leak, since its result cannot be built from its parts."""
    if file := named(path):
        leak(f"using os.statx on {file.name}", "use os.stat")
    return original(path, *args, **kwargs)


def _chdir(original: Callable[..., Any], path: Any) -> None:
    run, file = current_run(), named(path)
    if run is None or file is None:
        original(path)
        return
    moved: list[None] = []
    file.look("enter", lambda: moved.append(original(path)))
    try:
        if not moved:
            original(path)
        _followed[run] = True
    except OSError:
        _followed[run] = False


def _through_links(original: Callable[..., Any], filename: Any, **options: Any) -> Any:
    """Logs where `realpath` leads, since a replay's disk may lack the links or have others."""
    run = current_run()
    if not (run and run.capture_rules >= Since.REAL_STACKS and (file := paths.to_read(filename))):
        return original(filename, **options)
    plain, real = os.path.abspath(filename), []

    def fetch() -> str | None:
        real.append(found := original(filename, **options))
        return None if found == plain else paths.short(run, os.fsdecode(found))

    target = read(f"links in {file.name}", fetch, lambda made_up: fetch(), Kind.EXACT)
    if real or target is None:
        return real[0] if real else plain
    whole = os.path.normpath(os.path.join(run.files.folders[0], target))
    return os.fsencode(whole) if isinstance(plain, bytes) else whole


def _getcwd(original: Callable[[], str]) -> Any:
    """Returns today's folder where there is one, since a run may be replayed in another checkout."""
    run = current_run()
    if run is None or run not in _followed:
        return original()
    logged = read("working folder", original, lambda made_up: original())
    return original() if _followed[run] else logged


def adapt(patch: Patch) -> None:
    def same(value: Any) -> Any:
        return value

    def status(what: str) -> Callable[..., Any]:
        return _looking(what, lambda found: found.__reduce__()[1], lambda parts: os.stat_result(*parts))

    handlers: dict[Any, Any] = {os.stat: status("stat"), os.lstat: status("lstat"), os.fstat: status("stat")}
    handlers |= {each: _looking(each.__name__, same, same) for each in (os.listdir, os.access, os.readlink)}
    handlers |= {os.scandir: _scandir, os.chdir: _chdir, os.getcwd: _getcwd, os.path.realpath: _through_links}
    handlers |= dict.fromkeys(_those_in(os, "statx"), _statx)
    handlers |= dict.fromkeys((tempfile.gettempdir, tempfile.gettempdirb), _temporary_folder)
    handlers |= {os.statvfs: _looking("space on", tuple, os.statvfs_result)}
    handlers |= {each: _looking(each.__name__, same, same) for each in _those_in(os, "getxattr listxattr")}
    handlers |= dict.fromkeys(_those_in(shutil, _SLOW), functools.partial(_changing, slow=True))
    brief = dict.fromkeys(_those_in(os, f"{_BRIEF} {_ATTRIBUTES}"), functools.partial(_changing, slow=False))
    patch.rebind(
        *rebinding.for_agent(handlers),
        *paths.noting_hooks(write_overlay.replacing(brief, write_overlay.changing)),
    )
    for name in ("copy", "move"):
        if patch.has(pathlib.Path, name, since="3.14"):
            patch.wrap(pathlib.Path, name, _as_one_change)
