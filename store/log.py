"""Reads a run, from a store or from a bundle."""

import contextlib
import io
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self, cast

from redrive.store.disk.folders import is_held
from redrive.store.disk.pages import DATA, Pages
from redrive.store.disk.state import read_state
from redrive.store.errors import DamagedRun, RedriveError
from redrive.store.events import Event, StartEvent
from redrive.store.format.blocks import unpack
from redrive.store.format.chain import Damaged, Link, read_chain
from redrive.store.ids import objection
from redrive.store.keys import Signature, read_signature

# In a run's folder while it is being amended: a line for each place that has a secret.
AMENDING = "amending"
# Of the head that each such line begins with. A place holds only for a log that has that hash.
PLACE_DIGITS = 8


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Report what goes wrong in one line that begins with `name`."""
    try:
        yield
    except Damaged as error:
        raise DamagedRun(f"{name} is damaged: {error}.", error.event) from error
    except OSError as error:
        where = f" ({error.filename})" if error.filename and str(error.filename) not in name else ""
        raise RedriveError(f"{name} cannot be read: {error.strerror or error}{where}.") from error


class Log:
    """A run as it was when opened, with its hash chain and any signature checked."""

    signature: Signature | None = None
    # Where it has secrets that its writer was killed in taking out.
    stranded: Sequence[str] = ()
    # Where it is, if that is in a store.
    folder: Path | None = None

    def __init__(
        self,
        file: io.IOBase,
        piece_at: Callable[[int], bytes],
        *,
        name: str,
        id: str,
        head: bytes,
        length: int,
        gap: str | None,
        imported: bool,
        active: bool,
        signature: Signature | None = None,
    ) -> None:
        self.id = id
        self.head = head.hex()
        self.length = length  # Of its stream, in bytes.
        self.gap = gap
        self.imported = imported
        self.active = active
        self.signature = signature
        self._file = file
        self._piece_at = piece_at
        self._name = name
        self._events = 0
        self.size = 0  # Of its events, in bytes, once unpacked.
        for link in self.chain():
            self._events += link.block.events
            self.size += link.block.size + link.block.copied
        if not self._events:
            raise Damaged("it holds no events")
        if signature:
            signature.check(self.head, self._events, gap)
        # Unpacking refuses a log that begins otherwise.
        self.start = cast(StartEvent, next(self.events()))

    @cached_property
    def last(self) -> Event:
        """The last event. The first use reads the whole log."""
        return deque(self.events(), maxlen=1)[0]

    @cached_property
    def startups(self) -> list["Log"]:
        """Those of the start-up runs that it names which are at hand. They are closed with it."""
        runs = self.folder and self.folder.parent
        return [open_run(runs / id) for id in self.startup_ids() if runs and (runs / id).is_dir()]

    def startup_ids(self) -> list[str]:
        # The log has not been validated.
        named = self.start.startups if type(self.start.startups) is list else []
        ids = (each[0] for each in named if type(each) is list and each)
        return [id for id in ids if type(id) is str and not objection(id)]

    def events(self) -> Iterator[Event]:
        with reading(self._name):
            yield from unpack(link.block for link in self.chain())

    def chain(self) -> Iterator[Link]:
        """The blocks as they are stored."""
        with reading(self._name):
            yield from read_chain(self._read, self.length, bytes.fromhex(self.head))

    def heads(self) -> Iterator[str]:
        """The head that it had after each block."""
        return (link.tip.head.hex() for link in self.chain())

    def _read(self, offset: int) -> bytes:
        if self._file.closed:
            raise RedriveError(f"{self._name} cannot be read: its log is closed.")
        return self._piece_at(offset)

    def close(self) -> None:
        for startup in vars(self).get("startups", ()):
            startup.close()
        self._file.close()

    def __len__(self) -> int:
        return self._events

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_run(folder: Path) -> Log:
    while True:
        version = _version(folder)
        try:
            return _open_run(folder)
        except DamagedRun:
            # An amendment may have come between the looks at two of its files.
            if _version(folder) == version:
                raise


def _version(folder: Path) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(folder / DATA).st_ino
    return None


def _stranded(folder: Path) -> list[str]:
    try:
        # The last line may have been cut short.
        return (folder / AMENDING).read_text("ascii", "replace").split("\n")[:-1]
    except FileNotFoundError:
        return []


def _open_run(folder: Path) -> Log:
    name = f"Run {folder.name}"
    with reading(name), contextlib.ExitStack() as on_error:
        # In this order, a run that is found inactive, signed or sealed is read to its true end.
        active = is_held(folder)
        signature = read_signature(folder)
        state = read_state(folder)
        file = on_error.enter_context(io.FileIO(folder / DATA))
        pages = Pages(file.fileno())
        tip = pages.tip()
        if tip.length < state.length:
            raise Damaged("its last events are missing")
        if os.fstat(file.fileno()).st_size < state.size:
            raise Damaged("its data file is cut short")
        log = Log(
            file,
            pages.piece_at,
            name=name,
            id=folder.name,
            head=tip.head,
            length=tip.length,
            gap=state.gap,
            imported=state.imported,
            active=active,
            signature=signature,
        )
        log.folder = folder
        if stranded := _stranded(folder):
            heads = {head[:PLACE_DIGITS] for head in log.heads()}
            log.stranded = [line for line in stranded if line.partition(":")[0] in heads]
        on_error.pop_all()
        return log
