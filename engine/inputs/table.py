"""What a mark of the type `inputs` holds: a line for each file, and for each folder that was listed."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from redrive.engine.inputs.reach import How
from redrive.store import codec
from redrive.store.events import Event

MARK = "inputs"


class Row(NamedTuple):
    how: How
    digest: str
    # Whether the run had changed it by then.
    is_made: bool = False


@attrs.define
class Table:
    """A path is from the run's folder, unless it is absolute."""

    files: dict[str, Row] = attrs.Factory(dict)
    folders: dict[str, How] = attrs.Factory(dict)
    cwd: str = "."
    # Whether a folder had more files than these.
    is_cut: bool = False

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{'cut' if self.is_cut else 'whole'} in {self.cwd}"
        yield from (f"{how.name.lower()} folder {path}" for path, how in self.folders.items())
        for path, (how, digest, is_made) in self.files.items():
            yield f"{how.name.lower()} {digest}{'+' * is_made} {path}"

    def add(self, mark: Event) -> None:
        """A tool may start many processes, and the first sight of a file counts."""
        for line in str(codec.to_json(mark.data["files"])).split("\n"):
            with contextlib.suppress(KeyError, ValueError):
                how, what, path = line.split(" ", 2)
                if what == "in":
                    self.cwd, self.is_cut = path, self.is_cut or how == "cut"
                elif what == "folder":
                    self.folders[path] = max(How[how.upper()], self.folders.get(path, How.NEAR))
                else:
                    row = self.files.get(path) or Row(How.NEAR, what.rstrip("+"), what.endswith("+"))
                    self.files[path] = row._replace(how=max(row.how, How[how.upper()]))
