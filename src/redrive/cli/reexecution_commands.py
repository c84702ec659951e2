"""The names, options and help of the commands that run today's code against a recording, or compare runs."""

import sys
from typing import Any

import click

from redrive.cli.options import (
    as_recorded_option,
    by_seq,
    check_option,
    chosen_store,
    id_option,
    json_option,
    json_pairs,
    open_with_its_hash_seed,
    pairs,
    run_argument,
    store_option,
    together,
    trust_option,
)

_ignore_option = click.option(
    "--ignore", metavar="PATH", multiple=True, help="An argument, field or written file that need not match."
)
_changes = together(
    store_option,
    click.option(
        "--model", metavar="OLD=NEW", multiple=True, callback=pairs, help="Swap a model on the wire."
    ),
    click.option(
        "--param",
        metavar="NAME=JSON",
        multiple=True,
        callback=json_pairs,
        help="Override a sampling parameter.",
    ),
    click.option(
        "--models",
        type=click.Choice(["live", "recorded"]),
        default="live",
        help="Who answers for models. [live]",
    ),
    click.option(
        "--files",
        type=click.Choice(["today", "recorded"]),
        default="today",
        help="Files that the run only read. [today]",
    ),
    click.option("--fakes", metavar="MODULE", help="Functions that answer what the recording cannot."),
    click.option("--live", metavar="TOOL", multiple=True, help="Really run the reads that match this glob."),
    _ignore_option,
    check_option,
    trust_option,
)
_live_write_option = click.option(
    "--live-write", metavar="TOOL", multiple=True, help="Really run these writes, and repeat their effect."
)
_repeat_unlogged_option = click.option(
    "--repeat-unlogged", is_flag=True, help="Let native code repeat what the log does not have."
)
_LEVELS = click.Choice(["exact", "decision", "outcome"])


@click.command()
@run_argument
@id_option
@_changes
@_live_write_option
@_repeat_unlogged_option
def rerun(run: str, store: str | None, check: str | None, **changes: Any) -> None:
    """Run today's code and live models against the recorded tools."""
    open_with_its_hash_seed(run, store).close()
    from redrive.cli import reexecuting

    sys.exit(reexecuting.fork(run, chosen_store(store), 0, {}, check, changes))


@click.command()
@run_argument
@click.option(
    "--at", type=click.IntRange(0), metavar="SEQ", required=True, help="The first event not to replay."
)
@click.option(
    "--set", "edits", metavar="SEQ=FILE", multiple=True, callback=by_seq, help="Give that call this result."
)
@id_option
@_changes
@_live_write_option
@_repeat_unlogged_option
def fork(
    run: str, store: str | None, at: int, edits: dict[int, str], check: str | None, **changes: Any
) -> None:
    """Replay up to an event, and go on from there as rerun does."""
    open_with_its_hash_seed(run, store).close()
    from redrive.cli import reexecuting

    sys.exit(reexecuting.fork(run, chosen_store(store), at, edits, check, changes))


@click.command()
@run_argument
@store_option
@click.option(
    "--resolve",
    metavar="SEQ=FILE|retry",
    multiple=True,
    callback=by_seq,
    help="What became of a call in doubt.",
)
@click.option("--take-over", is_flag=True, help="Resume an imported copy.")
@_repeat_unlogged_option
@as_recorded_option
@trust_option
def resume(run: str, store: str | None, resolve: dict[int, str], **options: bool) -> None:
    """Finish an incomplete run, repeating no write."""
    open_with_its_hash_seed(run, store).close()
    from redrive.cli import reexecuting

    reexecuting.resume(run, chosen_store(store), resolve, **options)


@click.command()
@click.argument("a")
@click.argument("b")
@store_option
@click.option("--level", type=_LEVELS, default="decision", help="What must be the same. [decision]")
@_ignore_option
@check_option
@json_option
def diff(a: str, b: str, store: str | None, **options: Any) -> None:
    """Show the first difference between two runs."""
    from redrive.cli import diffing

    sys.exit(diffing.diff(a, b, chosen_store(store), **options))


@click.command("eval")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, callback=pairs, help="The store's runs with this tag."
)
@click.option("--level", type=_LEVELS, default="decision", help="What must be the same. [decision]")
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Reruns of each. [1]")
@click.option(
    "--baseline", is_flag=True, help="Also rerun without --model and --param, to measure the noise."
)
@_changes
@click.option(
    "--max-tokens", type=click.IntRange(0), metavar="N", help="Start no rerun once this many are spent."
)
@click.option("--jobs", "-j", type=click.IntRange(1), metavar="N", help="Reruns at once. [one a processor]")
@click.option("--ray", metavar="ADDRESS", help="Run them on this Ray cluster.")
@click.option("--junit", metavar="FILE", help="Write a JUnit report.")
@click.option("--accept", is_flag=True, help="Replace each bundle that differs with its rerun.")
@json_option
def eval_(store: str | None, **options: Any) -> None:
    """Rerun a golden set: bundles, folders of them, or runs of the store."""
    from redrive.cli import evaluating

    sys.exit(evaluating.evaluate(chosen_store(store), **options))


@click.command()
@store_option
@click.option("--check", is_flag=True, help="Ask each provider which of them it still lists.")
@json_option
def models(store: str | None, **options: bool) -> None:
    """List the model snapshots that the stored runs depend on."""
    from redrive.cli import snapshots

    sys.exit(snapshots.report(chosen_store(store), **options))


COMMANDS = [rerun, fork, resume, diff, eval_, models]
