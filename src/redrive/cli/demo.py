"""`redrive demo`: runs the real commands on an example agent that has a race."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import TYPE_CHECKING

import click

from redrive.cli.options import id_option, opened_store, store_option
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    import subprocess

_MOST_TRIES = 40
_REPLAYS = 3


@click.command()
@store_option
@id_option
def demo(store: str | None, id: str | None) -> None:
    from redrive.engine.sources.replay.verdict_builder import quoted

    opened = opened_store(store)
    spec = importlib.util.find_spec("redrive.examples.support_agent")
    assert spec and spec.origin
    id = id or f"demo-{os.urandom(2).hex()}"
    click.secho("A support agent has two sub-agents. Now and then, both refund the same order.", bold=True)
    click.secho("\nRecording it until that happens:", bold=True)
    for attempt in range(1, _MOST_TRIES + 1):
        recorded = _redrive("record", "--store", str(opened.path), "--id", id, spec.origin)
        if "recorded run" not in recorded.stderr:
            raise RedriveError(recorded.stderr.strip().rpartition("\n")[2].removeprefix("redrive: "))
        if recorded.returncode:
            break
        click.echo(f"  Try {attempt}: one refund, as it should be.")
        opened.remove(id)
    else:
        raise RedriveError(f"The race did not show in {_MOST_TRIES} tries.")
    click.echo(f"  Try {attempt}, kept as run {id}:")
    click.echo("".join(f"    {line}\n" for line in recorded.stdout.splitlines()))
    click.secho(
        "Replaying it, each time in a new process, with no model asked and no refund made:", bold=True
    )
    for number in range(1, _REPLAYS + 1):
        replayed = _redrive("replay", "--store", str(opened.path), id)
        if replayed.returncode or replayed.stdout != recorded.stdout:
            click.echo(replayed.stderr, err=True)
            sys.exit(1)
        click.echo(f"  Replay {number}: the same order, the same output, the same double refund.")
    name = quoted(id, store)
    click.secho("\nTry next:", bold=True)
    for command, why in [
        (f"redrive ui {name}", "watch the race in a browser"),
        (f"redrive show {name}", "who did what, and when"),
        (f"redrive replay {name}", "the bug again, with its traceback"),
        (f"redrive debug {name}", "then: continue, watch ticket.receipts, reverse"),
        (f"redrive pin {name} tests", "a pytest test that fails until it is fixed"),
        (f"redrive export {name} -o bug.redrive", "one file to send to a colleague"),
        ("redrive record your_agent.py", "your own agent, unchanged"),
        ("redrive explore last", "the races in it that have not happened yet"),
    ]:
        click.echo(f"  {command:<{len(name) + 32}}# {why}")


def _redrive(*args: str) -> subprocess.CompletedProcess[str]:
    import subprocess

    # A seed of our own saves each command its restart.
    environment = {**os.environ, "PYTHONHASHSEED": "1", "REDRIVE_DISABLE": ""}
    return subprocess.run(
        [sys.executable, "-P", "-m", "redrive", *args], capture_output=True, text=True, env=environment
    )
