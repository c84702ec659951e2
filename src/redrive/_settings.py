"""Lasting settings, from `[tool.redrive]` in the nearest pyproject.toml."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from redrive.store.errors import RedriveError
from redrive.store.runs import Store

StorePath = str | os.PathLike[str] | None
ON_LOG_ERROR = ("continue", "refuse_writes")


@attrs.frozen
class Settings:
    store: Store
    secrets: list[str]
    refuse_writes: bool
    _lasting: dict[str, Any]

    def lists(self, **given: Iterable[str]) -> dict[str, list[str]]:
        """Each setting's entries in the file, and then those given."""
        return {
            key: [*self._lasting.get(key, []), *([more] if isinstance(more, str) else more)]
            for key, more in given.items()
        }


def settings(
    store: StorePath = None, secrets: Iterable[str] = (), on_log_error: str | None = None
) -> Settings:
    """Arguments win over the environment, and that over the file."""
    file, table = _table()
    lasting = file.parent / os.path.expanduser(table["store"]) if table.get("store") else None
    on_log_error = on_log_error or table.get("on_log_error", "continue")
    if on_log_error not in ON_LOG_ERROR:
        raise RedriveError(f"on_log_error must be 'continue' or 'refuse_writes', not {on_log_error!r}.")
    patterns = [*([secrets] if isinstance(secrets, str) else secrets), *table.get("secrets", [])]
    for pattern in patterns:
        try:
            re.compile(pattern.encode())
        except (re.error, AttributeError) as error:
            raise RedriveError(f"The secret pattern {pattern!r} is no regular expression: {error}.") from None
    path = store or os.environ.get("REDRIVE_STORE") or lasting or ".redrive"
    try:
        os.path.realpath(path)
    except ValueError as error:
        raise RedriveError(f"The store {os.fspath(path)!r} is no valid path here: {error}.") from None
    return Settings(Store(path), patterns, on_log_error == "refuse_writes", table)


def is_disabled() -> bool:
    return os.environ.get("REDRIVE_DISABLE", "").lower() not in ("", "0", "false", "no")


def _table() -> tuple[Path, dict[str, Any]]:
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    file = next((each for each in files if os.path.isfile(each)), None)
    if file is None:
        return Path(), {}
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("redrive", {})
        entries = table.items()
    except (OSError, ValueError, AttributeError) as error:
        raise RedriveError(f"{file} cannot be read: {error}.") from None
    types = {
        "store": str,
        "on_log_error": str,
        **dict.fromkeys(("secrets", "open", "tools", "ambient"), list),
    }
    for key, value in entries:
        if key not in types:
            raise RedriveError(f"{file}: [tool.redrive] has no setting {key!r}, only {', '.join(types)}.")
        if not isinstance(value, types[key]) or not all(isinstance(each, str) for each in table[key]):
            kind = "a list of strings" if types[key] is list else "a string"
            raise RedriveError(f"{file}: {key} must be {kind}.")
    return file, table
