"""`redrive show` and `ui`, which show a run in the terminal and in a browser."""

from __future__ import annotations

import datetime
import shutil
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from redrive.cli.options import as_recorded_option, opened_store, run_argument, store_option, trust_option
from redrive.cli.terminal import echo, inert
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.store.events import Event
    from redrive.store.log import Log

_COLOURS = ("cyan", "green", "magenta", "yellow", "blue")
_WIDEST_TASK = 36
_NARROWEST_TEXT = 50


@click.command()
@run_argument
@store_option
@click.option("--task", metavar="PATH", help="Only this task and those it started.")
@click.option("--seq", type=click.IntRange(0), metavar="N", help="Only event N, whole.")
@click.option("--all", "everything", is_flag=True, help="Reads, chunks, timers and task starts too.")
@click.option("--full", is_flag=True, help="Fold nothing.")
@click.option("--json", "as_json", is_flag=True, help="Every event, whole, one a line.")
def show(run: str, store: str | None, **options: Any) -> None:
    with opened_store(store).open(run) as log:
        print_run(log, **options)


@click.command()
@click.argument("run", required=False)
@store_option
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="On 127.0.0.1. [any free]"
)
@click.option("--eval", "report", metavar="FILE", help="Show this report, from eval --json.")
@click.option("--key", metavar="FILE.pub", help="The key that runs must be signed with to verify.")
@click.option(
    "--allow-run", is_flag=True, help="Let the page run the agent's code: for its state, and forks."
)
@click.option("--fakes", metavar="MODULE", help="Functions that answer what a fork's recording cannot.")
@as_recorded_option
@trust_option
def ui(store: str | None, **options: Any) -> None:
    from redrive._viewer import server

    server.serve(store, announce=echo, **options)


def print_run(
    log: Log, *, task: str | None, seq: int | None, everything: bool, full: bool, as_json: bool
) -> None:
    import json

    from redrive._describe import views
    from redrive._describe.timeline import Timeline
    from redrive.engine.events import revisions, validation

    tasks = dict.fromkeys(event.task for event in validation.checked(log))
    if seq is not None and seq >= len(log):
        raise RedriveError(f"Run {log.id} has no event {seq}: its last is {len(log) - 1}.")
    if task is not None and task not in tasks:
        raise RedriveError(f"Run {log.id} has no task {task!r}: `redrive show` gives each task's path.")

    def wanted(event: Event) -> bool:
        return seq in (None, event.seq) and (task is None or f"{event.task}/".startswith(f"{task}/"))

    if as_json or seq is not None:
        replies = views.replies(log)
        for event in filter(wanted, log.events()):
            fields = views.as_json(event, replies)
            text = json.dumps(fields) if as_json else json.dumps(fields, indent=2, ensure_ascii=False)
            echo(text if as_json else "\n".join(map(inert, text.split("\n"))))
        return
    _print_header(log)
    timeline = Timeline(log, everything=everything)
    lines = (
        (event, words)
        for event in revisions.completed(log.events())
        if (words := timeline.describe(event)) and wanted(event)
    )
    if _print_lines(log, lines, list(tasks), fold=not full):
        echo(
            click.style(
                "\nLines that end in … are folded. --full prints them whole, and --seq N one event.", dim=True
            )
        )


def _print_header(log: Log) -> None:
    from redrive._catalog.summary import summarize
    from redrive.engine.events.wording import count

    run = summarize(log)
    started = f"{datetime.datetime.fromtimestamp(run['started']):%Y-%m-%d %H:%M:%S}"
    echo(click.style(inert(f"Run {log.id} of {run['agent']}: {run['outcome']}"), bold=True))
    facts = [
        f"{run['seconds']:.3f} s from {started}",
        count(run["events"], "event"),
        count(run["calls"], "call"),
    ]
    facts += [count(run["tokens"], "token")] if run["tokens"] else []
    facts += [f"{key}={value}" for key, value in run["tags"].items()]
    echo(inert(", ".join(facts)))
    if run["startups"]:
        echo(inert(f"After the start-ups {', '.join(run['startups'])}"))
    if run["check"] and (report := run["check"]["report"]):
        echo(click.style("\n".join(map(inert, ["It does not replay:", *report.splitlines()])), fg="red"))
    if log.gap is not None:
        echo(click.style(inert(f"Logging stopped early: {log.gap}"), fg="red"))
    echo()


def _print_lines(log: Log, lines: Iterable[tuple[Event, str]], tasks: list[str], *, fold: bool) -> bool:
    colours = {task: _COLOURS[number % len(_COLOURS)] for number, task in enumerate(tasks)}
    seq_width, task_width = len(str(len(log))), min(max(map(len, tasks)), _WIDEST_TASK)
    room = max(shutil.get_terminal_size((160, 0)).columns - seq_width - task_width - 13, _NARROWEST_TEXT)
    folded = False
    for event, text in lines:
        shown = inert(text[: room + 1] if fold else text)
        if fold and len(shown) > room:
            shown, folded = shown[: room - 1] + "…", True
        when = click.style(f"{event.seq:>{seq_width}} {event.time - log.start.time:8.3f}", dim=True)
        echo(f"{when}  {click.style(inert(event.task).ljust(task_width), fg=colours[event.task])}  {shown}")
    return folded
