"""`redrive doctor`: finds what stands in the way of an exact replay."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from redrive.cli.options import id_option, json_option, opened_store, store_option
from redrive.cli.terminal import echo_json, inert
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.store.log import Log

_REDRIVE = (sys.executable, "-P", "-m", "redrive")


@click.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
@store_option
@id_option
@json_option
@click.argument("script", metavar="COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
def doctor(store: str | None, id: str | None, script: tuple[str, ...], as_json: bool) -> None:
    import subprocess

    from redrive.engine.events.wording import count
    from redrive.engine.sources.replay.verdict_builder import quoted
    from redrive.scheduler.patching.registry import PYTHON
    from redrive.store.events import EndEvent, TextMark

    opened, token = opened_store(store), os.urandom(4).hex()
    id, where = id or f"doctor-{token}", ["--store", str(opened.path)]
    # Standard output is the report's.
    options = [*where, "--id", id, "--tag", f"doctor={token}"]
    subprocess.run([*_REDRIVE, "record", *options, *script], stdout=sys.stderr)
    try:
        log = opened.open(id)
    except RedriveError:
        sys.exit(2)
    with log:
        # Recording refused an id that was taken, and has said so.
        if log.start.tags.get("doctor") != token:
            sys.exit(2)
        problems, patched = _problems_in(log), log.last.patched if isinstance(log.last, EndEvent) else {}
        # It would be refused, in the same words.
        is_misfit = any(isinstance(event, TextMark) and event.misfit is not None for event in log.events())
    if not is_misfit:
        problems += _problems_in_replay(id, where)
    if as_json:
        echo_json({"run": id, "replayable": not problems, "problems": problems, "patched": dict(patched)})
        sys.exit(int(bool(problems)))
    if patched:
        names = sorted(patched, key=lambda name: (name != PYTHON, name))
        click.echo(inert("Patched: " + ", ".join(f"{name} {patched[name]}".rstrip() for name in names)))
    if problems:
        click.echo(f"Run {id} has {count(len(problems), 'problem')}:")
        for problem in problems:
            click.echo("- " + "\n  ".join(map(inert, problem.split("\n"))))
    else:
        click.echo(f"Nothing stands in the way. To replay it: redrive replay {quoted(id, store)}")
    sys.exit(int(bool(problems)))


def _problems_in(log: Log) -> list[str]:
    from redrive.engine.logs.history import notes_of
    from redrive.store.events import EndEvent, MarkType

    problems = notes_of(log, MarkType.TROUBLE)
    if log.gap is None and not isinstance(log.last, EndEvent):
        problems.append("the agent was killed, so only part of it was recorded")
    return problems


def _problems_in_replay(id: str, where: Sequence[str]) -> list[str]:
    import subprocess

    from redrive.engine.guard import notices

    replayed = subprocess.run(
        [*_REDRIVE, "replay", *where, id], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    report = replayed.stderr[max(replayed.stderr.rfind(f"Run {id} "), 0) :].rstrip()
    if replayed.returncode:
        return [report]
    notes = replayed.stderr[max(replayed.stderr.rfind(f"run {id} replayed"), 0) :].splitlines()
    return [note[at:] for note in notes for heading in notices.HEADINGS if (at := note.find(heading)) >= 0]
