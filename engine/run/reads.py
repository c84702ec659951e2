"""The door for whatever is instant: clocks, entropy, settings."""

import enum
import random
from collections.abc import Callable
from typing import Any, Protocol

import attrs

from redrive.engine.run import answers
from redrive.engine.run.answers import Answer
from redrive.engine.run.sites import Site, nearest_site
from redrive.scheduler.overstays import leave_body, pass_door
from redrive.scheduler.task import Task, here

# How the source of a `redrive.value` begins.
_OF_THE_USER = "value "


class ReadInventor(Protocol):
    """What a clock or entropy read may be answered from when the log has no match."""

    random: random.Random

    def monotonic(self) -> float: ...

    def time(self) -> float: ...


class Kind(enum.Enum):
    INVENTABLE = "a clock or entropy: may be made up, as a suspect"
    SETTING = "holds for the whole run, whoever asks: logged when it changes"
    EXACT = "must be in the log"


@attrs.define
class Read:
    task: Task
    source: str
    site: Site
    kind: Kind
    fetch: Callable[[], Any]
    invent: Callable[[ReadInventor], Any] | None

    def capture(self, run: Any) -> Answer:
        try:
            value = self.fetch()
        except Exception as error:
            return answers.raised(run, error)
        if self.source.startswith(_OF_THE_USER) and type(value) in (str, bytes):
            run.secrets.learn_answer(self.source.removeprefix(_OF_THE_USER), None, value)
        return answers.returned(run, value, self.source, self.task)


def read(
    source: str,
    fetch: Callable[[], Any],
    invent: Callable[[ReadInventor], Any] | None = None,
    kind: Kind = Kind.INVENTABLE,
) -> Any:
    """Gives what `fetch` returned, now or when recorded."""
    task = here.task
    if task is None:
        return fetch()
    if task.scheduler.is_threaded:
        pass_door(source.partition(" ")[0], to_body=True)
    here.task = None
    try:
        return read_for(task, source, fetch, invent, kind)
    finally:
        here.task = task


def read_for(
    task: Task,
    source: str,
    fetch: Callable[[], Any],
    invent: Callable[[ReadInventor], Any] | None,
    kind: Kind,
) -> Any:
    run: Any = task.scheduler.world
    if task.scheduler.over:
        if kind is Kind.EXACT:
            run.raise_if_stopped()
        return fetch()
    # It may be named after a path or a key. A replay hides the same, so the two still match.
    name = run.secrets.scrub_text(source) if kind is Kind.EXACT and run.capture_rules > 2 else source
    request = Read(task, name, nearest_site(skip=1), kind, fetch, invent)
    answer = run.source.read(request)
    if task.scheduler.is_threaded:
        leave_body()
    data = {"source": name, "site": [request.site.function, request.site.checksum], **answer.fields}
    if kind is Kind.SETTING:
        if run.settings.get(source) == answer.fields:
            return answer.unwrap()
        run.settings[source], data["setting"] = answer.fields, True
    if source in run.unsettled:
        run.log_unsettled("read", task.path, data, source)
    else:
        run.journal.log("read", task.path, data)
    if answer.encoded and source.startswith(_OF_THE_USER):
        run.shared.note(task, source, answer)
    return answer.unwrap()


def value(name: str, fn: Callable[[], Any]) -> Any:
    """Calls `fn` and logs what it gives, such as a feature flag. A replay gives that again."""
    return read(f"{_OF_THE_USER}{name}", fn, kind=Kind.EXACT)
