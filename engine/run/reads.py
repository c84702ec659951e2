"""Reads: how an adapter has something instant recorded, such as a clock, entropy or a setting."""

import enum
import random
from collections.abc import Callable
from typing import Any, Protocol

import attrs

from redrive.engine.run.answers import Answer
from redrive.engine.run.encoder import Encoder
from redrive.engine.run.import_reads import current_import
from redrive.engine.run.sites import Site
from redrive.scheduler.origins import Origin
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.task import Task, here

# How the name of a `redrive.value` begins.
USERS_VALUE = "value "
_SURVEYING = ("stat ", "lstat ", "listdir ", "scandir ", "access ")


class ReadInventor(Protocol):
    """What a clock or entropy read may be answered from when the log has no match."""

    random: random.Random

    def monotonic(self) -> float: ...

    def time(self) -> float: ...


Invent = Callable[[ReadInventor], Any]


class Kind(enum.Enum):
    """How closely a read must match the log."""

    INVENTABLE = "a clock or entropy: invented if the log lacks it, and named if the replay then diverges"
    SETTING = "holds for the whole run, whoever asks: logged when it changes"
    EXACT = "must be in the log"


@attrs.define
class Read:
    """One read, as its run's source is asked for it. `source` names what is read, as in the log."""

    task: Task
    source: str
    site: Site
    kind: Kind
    fetch: Callable[[], Any]
    invent: Invent | None

    @property
    def is_a_librarys_survey(self) -> bool:
        """Whether a library asks which files there are. It does so once a process, as importing does."""
        return self.site.origin is not Origin.PROJECT and self.source.startswith(_SURVEYING)

    def capture(self, encoder: Encoder) -> Answer:
        """Makes the read for real."""
        try:
            value = self.fetch()
        except Exception as error:
            return encoder.raised(error)
        if self.source.startswith(USERS_VALUE) and type(value) in (str, bytes):
            encoder.secrets.learn_answer(self.source.removeprefix(USERS_VALUE), None, value)
        return encoder.returned(value, self.source, self.task)


class _Run(Protocol):
    def read(
        self, task: Task, source: str, fetch: Callable[[], Any], invent: Invent | None, kind: Kind
    ) -> Any: ...


def read(
    source: str, fetch: Callable[[], Any], invent: Invent | None = None, kind: Kind = Kind.INVENTABLE
) -> Any:
    """Gives what `fetch` returned, now or when recorded."""
    task = here.task
    if task is None:
        library = current_import() if kind is Kind.INVENTABLE else None
        return library.drawn(source, fetch) if library else fetch()
    if task.scheduler.is_threaded:
        pass_sync_point(source.partition(" ")[0], to_body=True)
    run: _Run = task.scheduler.world  # type: ignore[assignment]
    here.task = None
    try:
        return run.read(task, source, fetch, invent, kind)
    finally:
        here.task = task


def value(name: str, fn: Callable[[], Any]) -> Any:
    """Calls `fn` and logs what it gives, such as a feature flag. A replay gives that again."""
    return read(f"{USERS_VALUE}{name}", fn, kind=Kind.EXACT)
