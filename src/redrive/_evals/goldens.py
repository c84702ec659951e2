"""Selects the golden runs of an eval, from bundles, folders, ids and tags."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from redrive._api.rerun import models_asked
from redrive._catalog.listing import find
from redrive._workers import transfer
from redrive.engine.child_inputs import changes
from redrive.engine.events.call_index import exchanges
from redrive.engine.explore.findings import PARENTS
from redrive.engine.logs.recording import Recording
from redrive.engine.program import trust
from redrive.engine.program.replay_setup import folder_of
from redrive.store.errors import RedriveError
from redrive.store.events import ReadEvent
from redrive.store.remote.refs import is_url, located
from redrive.store.runs import Store


@attrs.frozen
class Golden:
    """A recorded run that reruns are compared with, and what is needed to rerun it."""

    # A bundle's path or URL, or a run's id.
    ref: str
    id: str
    is_bundle: bool
    is_imported: bool
    # Why it needs `--trust`. A trial cannot tell, since it starts in whatever folder the bundle led to.
    objection: str | None
    folder: str
    environment: dict[str, str] = attrs.field(repr=False)
    models: list[str]
    # Changes with the run, and with today's copies of the files that it used.
    stamp: str


def goldens(store: Store, paths: Sequence[str], tags: Mapping[str, str]) -> list[Golden]:
    if not (paths or tags):
        raise RedriveError("eval needs bundles, a folder of them, runs, or --tag K=V.")
    refs = [ref for path in paths for ref in _in(located(path))] + (_tagged(store, tags) if tags else [])
    return [_golden(store, ref) for ref in dict.fromkeys(refs)]


def _in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    # What `pin` keeps there is only for its tests to draw on.
    found = sorted(each for each in Path(path).rglob("*.redrive") if each.is_file())
    kept = [each for each in found if PARENTS not in each.relative_to(path).parts[:-1]]
    if not kept:
        raise RedriveError(f"{path} holds no .redrive bundle.")
    yield from map(str, kept)


def _tagged(store: Store, tags: Mapping[str, str]) -> list[str]:
    """The finished recordings with these tags. Reruns have their parents' tags, and are left out."""
    runs = find(store, tags=tags)
    ids = [each["id"] for each in runs if not each["parent"] and each["outcome"] in ("ok", "failed")]
    if not ids:
        raise RedriveError(f"No finished run in {store.path} has those tags.")
    return ids


def _golden(store: Store, ref: str) -> Golden:
    with store.open(ref) as log:
        recording = Recording(log)
        folder, is_bundle = folder_of(recording, str(store.path)), log.imported and os.path.isfile(ref)
        opened = (each.source for each in log.events() if isinstance(each, ReadEvent))
        files = [source["path"] for source in recording.sources.values()]
        files += [source.removeprefix("open ") for source in opened if source.startswith("open ")]
        times = [changed_at(folder, file) for file in files]
        stamp = hashlib.sha256(repr([log.head, times, *changes.notes(recording, folder)]).encode())
        models = list(models_asked(exchanges(log.events())))
        environment = transfer.environment_for(recording)
        name = ref if is_bundle or is_url(ref) else log.id
        objection = trust.objection(recording, folder, str(store.path)) if log.imported else None
        return Golden(
            name, log.id, is_bundle, log.imported, objection, folder, environment, models, stamp.hexdigest()
        )


def changed_at(folder: str, file: str) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        return os.stat(os.path.join(folder, file)).st_mtime_ns
    return None
