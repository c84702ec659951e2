"""`redrive serve`: starts a server as it is, with a hook in each of its processes."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from redrive.cli.options import pairs, recording_options, store_option
from redrive.store.errors import RedriveError


@click.command(context_settings={"allow_interspersed_args": False})
@store_option
@click.option("--sample", type=float, default=1.0, metavar="P", help="The share of requests to record. [1]")
@click.option(
    "--keep", type=click.Choice(["all", "failed"]), default="all", help="Which runs to store. [all]"
)
@click.option("--skip", metavar="GLOB", multiple=True, help="Never record the paths or tasks that match.")
@click.option(
    "--tag-header", "tag_headers", metavar="K=HEADER", multiple=True, callback=pairs, help="Tag by a header."
)
@click.option(
    "--tag-path", "tag_paths", metavar="PATH", multiple=True, help="Tag by a path: /customers/{customer}."
)
@recording_options
@click.argument("command", metavar="COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
def serve(command: tuple[str, ...], **options: Any) -> None:
    from redrive.cli import command_line

    become_server(command_line.for_a_server(command), options)


def become_server(words: Sequence[str], options: dict[str, Any], **more: Any) -> NoReturn:
    """Runs the command in this process's place. `options` are those of `redrive.asgi`."""
    from redrive._hosting import watching
    from redrive._hosting.options import Selection
    from redrive._settings import is_disabled, settings
    from redrive.engine.processes.interpreters import is_seed

    # Here, where a mistake can be told once and in a line.
    Selection.of(options)  # type: ignore[arg-type]
    chosen = settings(options["store"], options["secrets"], options["on_log_error"])
    chosen.max_runs(None)
    given = {
        "options": options | {"store": str(chosen.store.path)},
        "store_as_given": options["store"],
        **more,
    }
    environment = dict(os.environ)
    if not is_disabled():
        environment[watching.VARIABLE] = json.dumps(given)
        environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [watching.FOLDER, os.environ.get("PYTHONPATH")])
        )
        if not is_seed(os.environ.get("PYTHONHASHSEED")):
            environment["PYTHONHASHSEED"] = str(int.from_bytes(os.urandom(4)))
    sys.stderr.flush()
    try:
        os.execve(words[0], list(words), environment)
    except OSError as error:
        raise RedriveError(f"{words[0]} cannot be started: {error.strerror}.") from None
