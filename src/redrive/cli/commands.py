"""The `redrive` command: the list of its subcommands, and how one ends when it cannot go on."""

import collections
import importlib
import sys
from typing import Any, NoReturn

import click

from redrive.cli.options import store_option
from redrive.cli.terminal import say
from redrive.store.errors import RedriveError

# Each command's module in this package, and its help. That is here so that `--help` imports none of them.
_COMMANDS = {
    "record": (
        "record",
        "Run COMMAND, and log it.\n\n"
        "COMMAND is a script, python with its arguments, or a Python command on the PATH.",
    ),
    "serve": (
        "serve",
        "Start a server, with a run for each request.\n\n"
        "COMMAND starts uvicorn, hypercorn, gunicorn, Flask's or Django's own server, or a Celery worker.",
    ),
    "replay": ("replay", "Re-drive the agent from its log, touching nothing outside."),
    "debug": ("replay", "Step forward and back through a run, with the agent's real state."),
    "explore": (
        "explore",
        "Look for races: re-drive a run's answers in other legal orders.\n\n"
        "RUN may be a script, with its ARGS. That is first run for real, and recorded with its tools open.",
    ),
    "pin": (
        "pin",
        "Write a bundle, and a pytest test that fails until its bug is fixed.\n\n"
        "The test keeps any option of explore that is given here.",
    ),
    "rerun": ("rerun", "Run today's code and live models against the recorded tools."),
    "fork": ("rerun", "Replay up to an event, and go on from there as rerun does."),
    "resume": ("rerun", "Finish an incomplete run, repeating no write."),
    "diff": ("diff", "Show the first difference between two runs."),
    "eval": ("eval", "Rerun a golden set: bundles, folders of them, or runs of the store."),
    "show": ("show", "Print a run's timeline."),
    "ui": ("show", "Serve the viewer to this machine, and print its address."),
    "ls": ("ls", "List runs, with their outcome, calls and tokens."),
    "models": ("ls", "List the model snapshots that the stored runs depend on."),
    "export": ("export", "Write a run to one file, or send it to a tracing backend."),
    "verify": ("verify", "Say whether a run is signed, unsigned, incomplete, redacted or tampered."),
    "keygen": ("verify", "Make a signing key in FILE, and its public half in FILE.pub."),
    "scrub": (
        "scrub",
        "Take the secrets that today's rules find out of a stored run.\n\n"
        "The run gets a mark that says so, and a new head.",
    ),
    "ship": (
        "ship",
        "Send runs, as bundles, to a folder or an object store.\n\n"
        "URL is a folder, or such as s3://bucket/path. Runs that are already there are not sent again.",
    ),
    "import": ("ship", "Bring a bundle, from a file or a URL, into the store."),
    "rm": ("prune", "Remove runs."),
    "prune": ("prune", "Remove the oldest runs, sparing active, pinned and unshipped ones."),
    "erase": ("prune", "Remove the runs with a tag, and every run made from them."),
    "doctor": (
        "doctor",
        "Record COMMAND, replay it, and list what stands in the way.\n\n"
        "The agent really runs, once. Any of record's options may come before COMMAND, after doctor's own.",
    ),
    "demo": ("demo", "Record a racy agent and replay it. Needs no key."),
}


class _LazyCommands(collections.UserDict[str, Any]):
    """A view of `_COMMANDS` that imports a command's module when the command is looked up."""

    def __getitem__(self, name: str) -> click.Command:
        module, help = self.data[name]
        members = vars(importlib.import_module(f"redrive.cli.{module}")).values()
        command = next(each for each in members if isinstance(each, click.Command) and each.name == name)
        command.help = help
        return command


class _Interrupted(BaseException):
    """Gets Ctrl-C past click, which would make it exit 1, the code of a divergence."""


class _Group(click.Group):
    """A group of commands that reports an error in one line, and exits 2."""

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        stand_ins = [click.Command(name, help=help) for name, (_, help) in _COMMANDS.items()]
        click.Group(commands=stand_ins).format_commands(context, formatter)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            raise _Interrupted from None

    def run(self) -> NoReturn:
        try:
            self.main(prog_name="redrive")
        except (RedriveError, OSError) as error:
            say(" ".join(str(error).splitlines()))
        except MemoryError as error:
            say(f"ran out of memory{f': {error}' if error.args else ''}. Give this process more.")
        except _Interrupted:
            # Python then cleans up and ends by the signal, as the shell expects.
            sys.excepthook = lambda *_: None
            raise KeyboardInterrupt from None
        sys.exit(2)


@click.group(
    cls=_Group,
    commands=_LazyCommands(_COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="redrive")
@store_option
def redrive(store: str | None) -> None:
    """Record an AI agent, then replay it in exactly the recorded interleaving.

    RUN is a run's id, the start of one, "last", or the path of a .redrive bundle.
    """
