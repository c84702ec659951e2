"""`redrive explore`."""

import contextlib
import json
import signal
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from redrive._api.explore import explore as explore_run
from redrive.cli.terminal import echo, inert, progress_bar, say
from redrive.engine.events.wording import count
from redrive.engine.explore.search import Tally


def explore(run: str, store: str | None, *, as_json: bool, **options: Any) -> int:
    with _progress(options["runs"]) as progress:
        report = explore_run(run, store=store, _progress=progress, **options)
    if as_json:
        echo(json.dumps(attrs.asdict(report)))
    else:
        for line in report._lines(store or ""):
            echo(inert(line))
    if report.unanswered == report.explored:
        say(f"no schedule could be completed: the recording lacks {next(iter(report.lacking))}.")
        return 2
    return int(report.verdict == "failed")


@contextlib.contextmanager
def _progress(runs: int) -> Iterator[Callable[[Tally], bool]]:
    """The first Ctrl-C ends the search, and what it has found is still shrunk and saved."""
    is_wanted = True

    def enough(number: int, frame: object) -> None:
        nonlocal is_wanted
        is_wanted = False
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def progress(tally: Tally) -> bool:
        if is_wanted and tally.found:
            signal.signal(signal.SIGINT, enough)
        bar.update(
            tally.explored - bar.pos,
            f"{len(tally.distinct):,} distinct, {count(len(tally.found), 'failure')}",
        )
        return is_wanted

    with progress_bar("Exploring", runs) as bar:
        yield progress
