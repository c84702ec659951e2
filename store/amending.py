"""Writes a run's stream anew. Only its first writer does, before it is sealed, signed or shipped."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from redrive.store.chain import Tip
from redrive.store.datafile import DataFile
from redrive.store.events import Event
from redrive.store.folders import sync_folder
from redrive.store.log import open_run
from redrive.store.memory import links
from redrive.store.pages import DATA

Amendment = Callable[[Event], Event]


def amended(folder: Path, amend: Amendment) -> tuple[DataFile, Tip] | None:
    """The file that has taken the old one's place, if any event changed."""
    with open_run(folder) as log, contextlib.ExitStack() as on_error:
        if all(amend(event) == event for event in log.events()):
            return None
        (scratch := folder / "amended").mkdir(0o700)
        try:
            file = on_error.enter_context(contextlib.closing(DataFile(scratch)))
            for link in links(log.id, map(amend, log.events())):
                file.write(link.stored(), link.tip)
            (scratch / DATA).replace(folder / DATA)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # The seal will name the new length, and must not reach the disk before it.
        sync_folder(folder)
        on_error.pop_all()
        return file, link.tip
