"""The file in a run's folder that has the verdict of the background check. It is no part of the log."""

import contextlib
from pathlib import Path

from redrive.store.disk import changes
from redrive.store.files import write_synced

_FILE = "checked"
_PASSED = "replays"


def write(folder: Path, failure: str | None) -> None:
    write_synced(partial := folder / f"{_FILE}.partial", 0, [(failure or _PASSED).encode(errors="replace")])
    partial.replace(folder / _FILE)
    changes.note(folder.parent.parent, folder.name)


def read(folder: Path) -> dict[str, object] | None:
    """The verdict as `ls --json` gives it, or None if the run was not checked."""
    with contextlib.suppress(FileNotFoundError):
        text = (folder / _FILE).read_text("utf-8", "replace")
        return {"replays": text == _PASSED, "report": None if text == _PASSED else text}
    return None
