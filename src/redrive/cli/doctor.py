"""`redrive doctor`: what stands in the way of an exact replay."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence

import click

from redrive._settings import settings
from redrive.cli.terminal import inert
from redrive.engine.events import validation
from redrive.engine.events.wording import count
from redrive.engine.guard import notices
from redrive.engine.logs.history import notes_of
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.scheduler.patching.registry import PYTHON
from redrive.store.errors import RedriveError
from redrive.store.log import Log

_REDRIVE = (sys.executable, "-P", "-m", "redrive")


def examine(
    store_option: str | None, id: str | None, record_arguments: Sequence[str], *, as_json: bool
) -> int:
    store, token = settings(store_option).store, os.urandom(4).hex()
    id, where = id or f"doctor-{token}", ["--store", str(store.path)]
    # Standard output is the report's.
    options = [*where, "--id", id, "--tag", f"doctor={token}"]
    subprocess.run([*_REDRIVE, "record", *options, *record_arguments], stdout=sys.stderr)
    try:
        log = store.open(id)
    except RedriveError:
        return 2
    with log:
        # Recording refused an id that was taken, and has said so.
        if log.start.data["tags"].get("doctor") != token:
            return 2
        problems, patched = _problems_in(log), log.last.data.get("patched", {})
        # It would be refused, in the same words.
        is_misfit = any("misfit" in event.data for event in log.events())
    if not is_misfit:
        problems += _problems_in_replay(id, where)
    if as_json:
        click.echo(
            json.dumps({"run": id, "replayable": not problems, "problems": problems, "patched": patched})
        )
        return int(bool(problems))
    if patched:
        names = sorted(patched, key=lambda name: (name != PYTHON, name))
        click.echo(inert("Patched: " + ", ".join(f"{name} {patched[name]}".rstrip() for name in names)))
    if problems:
        click.echo(f"Run {id} has {count(len(problems), 'problem')}:")
        for problem in problems:
            click.echo("- " + "\n  ".join(map(inert, problem.split("\n"))))
    else:
        click.echo(f"Nothing stands in the way. To replay it: redrive replay {quoted(id, store_option)}")
    return int(bool(problems))


def _problems_in(log: Log) -> list[str]:
    problems = notes_of(log, validation.TROUBLE)
    if log.gap is None and log.last.kind != "end":
        problems.append("the agent was killed, so only part of it was recorded")
    return problems


def _problems_in_replay(id: str, where: Sequence[str]) -> list[str]:
    replayed = subprocess.run(
        [*_REDRIVE, "replay", *where, id], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    report = replayed.stderr[max(replayed.stderr.rfind(f"Run {id} "), 0) :].rstrip()
    if replayed.returncode:
        return [report]
    notes = replayed.stderr[max(replayed.stderr.rfind(f"run {id} replayed"), 0) :].splitlines()
    return [note[at:] for note in notes for heading in notices.HEADINGS if (at := note.find(heading)) >= 0]
