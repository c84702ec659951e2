"""Settings, from arguments, the environment and `[tool.redrive]` in the nearest pyproject.toml."""

import contextlib
import functools
import os
import re
import stat
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict

import attrs

from redrive.store.errors import RedriveError
from redrive.store.runs import DEFAULT_FOLDER, Store
from redrive.store.system import IS_WINDOWS

StorePath = str | os.PathLike[str] | None
_ON_LOG_ERROR = ("continue", "refuse_writes")
_MOST_RUNS = 1000


@attrs.frozen
class Settings:
    """The settings in force for one command or one call of a public function."""

    store: Store
    secrets: list[str]
    refuse_writes: bool
    _from_file: dict[str, Any]

    def lists(self, **given: Iterable[str]) -> dict[str, list[str]]:
        """Each setting's entries in the file, and then those given."""
        return {key: [*self._from_file.get(key, []), *as_list(more)] for key, more in given.items()}

    def max_runs(self, given: int | None) -> int:
        """How many runs may be logged at once.

        By default the logs, at five open files each, leave the server half of its limit on open files.
        """
        files = 0 if IS_WINDOWS else os.sysconf("SC_OPEN_MAX")
        choices = given, os.environ.get("REDRIVE_MAX_RUNS") or None, self._from_file.get("max_runs")
        most = next(
            (each for each in choices if each is not None),
            min(_MOST_RUNS, files // 10 if files > 0 else _MOST_RUNS),
        )
        if not str(most).isdecimal():
            raise RedriveError(f"max_runs must be a whole number, 0 or more, not {most!r}.")
        return int(most)


def settings(
    store: StorePath = None, secrets: Iterable[str] = (), on_log_error: str | None = None
) -> Settings:
    """Arguments win over the environment, and that over the file."""
    file, table = _table()
    from_file = file.parent / os.path.expanduser(table["store"]) if table.get("store") else None
    on_log_error = on_log_error or table.get("on_log_error", "continue")
    if on_log_error not in _ON_LOG_ERROR:
        raise RedriveError(f"on_log_error must be 'continue' or 'refuse_writes', not {on_log_error!r}.")
    patterns = [*as_list(secrets), *table.get("secrets", [])]
    for pattern in patterns:
        try:
            re.compile(pattern.encode())
        except (re.error, AttributeError) as error:
            raise RedriveError(f"The secret pattern {pattern!r} is no regular expression: {error}.") from None
    path = store or os.environ.get("REDRIVE_STORE") or from_file or _nearest_store(os.getcwd())
    try:
        os.path.realpath(path)
    except ValueError as error:
        raise RedriveError(f"The store {os.fspath(path)!r} is no valid path here: {error}.") from None
    return Settings(_store(os.path.join(os.getcwd(), path)), patterns, on_log_error == "refuse_writes", table)


def _nearest_store(folder: str) -> str:
    """The store in this folder or the nearest above it, as git finds its own, or else a new one here.

    A run holds code that a replay runs. So the search passes over what someone else may have put there.
    """
    if IS_WINDOWS or os.path.lexists(DEFAULT_FOLDER):
        return DEFAULT_FOLDER
    for above in Path(folder).parents:
        with contextlib.suppress(OSError):
            store, home = (above / DEFAULT_FOLDER).stat(), above.stat()
            is_shared = home.st_mode & stat.S_ISVTX
            is_ours = store.st_uid in (os.geteuid(), os.stat(folder).st_uid)
            if stat.S_ISDIR(store.st_mode) and is_ours and not is_shared:
                return str(above / DEFAULT_FOLDER)
    return DEFAULT_FOLDER


# A store is tidied before its first run, and a server makes many.
_store = functools.lru_cache(8)(Store)


class RecordingKeywords(TypedDict, total=False):
    """The options of everything that records from Python."""

    store: StorePath
    tags: Mapping[str, Any] | None
    secrets: Iterable[str]
    on_log_error: Literal["continue", "refuse_writes"] | None
    open: Iterable[str]
    tools: Iterable[str]
    ambient: Iterable[str]
    max_runs: int | None


def as_list(given: Iterable[str]) -> list[str]:
    """Like `list`, but a lone string is one entry."""
    return [given] if isinstance(given, str) else list(given)


def is_disabled() -> bool:
    return os.environ.get("REDRIVE_DISABLE", "").lower() not in ("", "0", "false", "no")


def _table() -> tuple[Path, dict[str, Any]]:
    file = next(filter(os.path.isfile, _candidates(os.getcwd())), None)
    if file is None:
        return Path(), {}
    status = os.stat(file)
    return file, _read(file, (status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(8)
def _candidates(folder: str) -> list[Path]:
    return [each / "pyproject.toml" for each in (Path(folder), *Path(folder).parents)]


@functools.lru_cache(8)
def _read(file: Path, version: object) -> dict[str, Any]:
    """Reads and checks the table. `version` only keys the cache, so that an edited file is read again."""
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("redrive", {})
        entries = table.items()
    except (OSError, ValueError, AttributeError) as error:
        raise RedriveError(f"{file} cannot be read: {error}.") from None
    types = {
        "store": str,
        "on_log_error": str,
        "max_runs": int,
        **dict.fromkeys(("secrets", "open", "tools", "ambient"), list),
    }
    for key, value in entries:
        if key not in types:
            raise RedriveError(f"{file}: [tool.redrive] has no setting {key!r}, only {', '.join(types)}.")
        items = value if isinstance(value, list) else ()
        if not isinstance(value, types[key]) or not all(isinstance(each, str) for each in items):
            kind = {list: "a list of strings", str: "a string", int: "a whole number"}[types[key]]
            raise RedriveError(f"{file}: {key} must be {kind}.")
    return dict(table)
