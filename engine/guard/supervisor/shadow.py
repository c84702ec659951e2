"""A throwaway copy of the file system, which holds only what has been changed."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator

from redrive.engine.guard.folder import Folder
from redrive.engine.guard.places import INSTALLED

_LARGEST = 1 << 30
_MOST_LINKS = 40


class NoCopy(Exception):
    """Says why a file cannot be had in the throwaway copy."""


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextlib.contextmanager
def _for_the_copy() -> Iterator[None]:
    """Turns an error such as a full disk into `NoCopy`. The caller would take it for its own file's."""
    try:
        yield
    except OSError as error:
        raise NoCopy(f"no copy of it can be made: {error.strerror or error}") from None


def upwards(path: str) -> Iterator[str]:
    """The path, its folder, and so on, but for the root."""
    while path not in ("", "/"):
        yield path
        path = path.rpartition("/")[0]


class Shadow:
    """A copy-on-write overlay. A path that it has *taken* is under `folder` or deleted. Any other is real."""

    def __init__(self, home: Folder, name: str) -> None:
        self.folder, self.home = f"{home.path}/{name}", home
        self.taken: set[str] = set()
        # The real folders in which something is taken.
        self.changed_folders: set[str] = set()
        self.has_a_library = False
        self.on_first_change: Callable[[], None] = lambda: None
        self.on_library_change: Callable[[], None] = lambda: None

    def copy(self, name: str) -> "Shadow":
        made = Shadow(self.home, name)
        if self.taken:
            made.taken, made.changed_folders = self.taken.copy(), self.changed_folders.copy()
            made.has_a_library = self.has_a_library
            # Such as a named pipe, which cannot be copied.
            with contextlib.suppress(OSError):
                shutil.copytree(self.folder, made.folder, symlinks=True)
        return made

    def discard(self) -> None:
        if self.taken:
            shutil.rmtree(self.folder, ignore_errors=True)

    def has(self, path: str) -> bool:
        return bool(self.taken) and not self.taken.isdisjoint(upwards(path))

    def place_of(self, path: str) -> str:
        return self.folder + path if self.has(path) else path

    def resolve(self, path: str, *, follow: bool) -> str:
        """Like `realpath`. The supervisor is unguarded, so must never follow a link out of the copy."""
        done, parts, links = "", path.split("/")[::-1], 0
        while parts:
            part = parts.pop()
            if part == "..":
                done = done.rpartition("/")[0]
            elif part not in ("", "."):
                done, before = f"{done}/{part}", done
                if done == "/proc":
                    # Its links mean something else in the supervisor.
                    return os.path.normpath("/".join([done, *parts[::-1]]))
                if not (parts or follow):
                    break
                try:
                    mode = os.lstat(place := self.place_of(done)).st_mode
                except FileNotFoundError:
                    if any(parts):
                        raise
                    break
                if any(parts) and not (stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
                    raise failure(errno.ENOTDIR)
                if stat.S_ISLNK(mode):
                    if (links := links + 1) > _MOST_LINKS:
                        raise failure(errno.ELOOP)
                    target = os.readlink(place)
                    done = "" if target.startswith("/") else before
                    parts += target.split("/")[::-1]
        return done or "/"

    def take(self, path: str, *, content: bool = True) -> str:
        """Copies a path into the overlay if need be, and returns the place at which to change it."""
        place = self.folder + path
        if not self.has(path):
            self._make_room(os.path.dirname(path))
            with _for_the_copy():
                self._copy_in(path, place, content)
            self.taken.add(path)
        return place

    def _make_room(self, folder: str) -> None:
        with _for_the_copy():
            if not self.taken:
                self.on_first_change()
                self.home.make()
            os.makedirs(self.folder + folder, exist_ok=True)
        self.changed_folders.add(folder)
        if f"{folder}/".startswith(INSTALLED) and not self.has_a_library:
            self.has_a_library = True
            self.on_library_change()

    def _copy_in(self, path: str, place: str, content: bool) -> None:
        self._clear(place, unless_folder=True)
        if not os.path.lexists(path):
            return
        found = os.lstat(path)
        if stat.S_ISDIR(found.st_mode):
            os.makedirs(place, exist_ok=True)
            for name in os.listdir(path):
                self.take(f"{path}/{name}")
        elif stat.S_ISLNK(found.st_mode):
            os.symlink(os.readlink(path), place)
        elif content and stat.S_ISREG(found.st_mode):
            if found.st_size > _LARGEST:
                raise NoCopy("it is too large to copy")
            shutil.copy2(path, place)
        else:
            os.mknod(place, stat.S_IMODE(found.st_mode))

    def _clear(self, place: str, *, unless_folder: bool = False) -> None:
        """Removes the empty stand-ins that `listing` has put at `place`."""
        if os.path.islink(place) or os.path.isfile(place):
            os.unlink(place)
        elif not unless_folder:
            shutil.rmtree(place, ignore_errors=True)

    def remove(self, path: str, *, is_folder: bool) -> None:
        if self.has(path):
            (os.rmdir if is_folder else os.unlink)(self.folder + path)
            return
        if stat.S_ISDIR(os.lstat(path).st_mode) != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and os.listdir(self.listing(path)):
            raise failure(errno.ENOTEMPTY)
        self._make_room(os.path.dirname(path))
        self._clear(self.folder + path)
        self.taken.add(path)

    def listing(self, path: str) -> str:
        """A folder that has the names in `path`. Those that are not taken are empty there."""
        if self.has(path) or path == "/" or path not in self.changed_folders:
            return self.place_of(path)
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.path not in self.taken and not os.path.lexists(place := self.folder + entry.path):
                    if entry.is_symlink():
                        os.symlink(os.readlink(entry), place)
                    else:
                        (os.mkdir if entry.is_dir() else os.mknod)(place)
        return self.folder + path
