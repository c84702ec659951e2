"""The `redrive` command: the list of its subcommands, and how one ends when it cannot go on."""

import collections
import importlib
import sys
from typing import Any, NoReturn

import click

from redrive.cli.options import store_option
from redrive.cli.terminal import say
from redrive.store.errors import RedriveError

# Each module of this package that has commands, and their names.
_MODULES = {
    "demo": "demo",
    "diff": "diff",
    "doctor": "doctor",
    "eval": "eval",
    "explore": "explore",
    "export": "export",
    "ls": "ls models",
    "pin": "pin",
    "prune": "rm prune erase",
    "record": "record",
    "replay": "replay debug",
    "rerun": "rerun fork resume",
    "scrub": "scrub",
    "ship": "ship import",
    "show": "show ui",
    "verify": "verify keygen",
}


class _LazyCommands(collections.UserDict[str, Any]):
    """The commands by name. It stores each one's module name, and imports that when the command is wanted."""

    def __getitem__(self, name: str) -> click.Command:
        members = vars(importlib.import_module(f"redrive.cli.{self.data[name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == name)


class _Interrupted(BaseException):
    """Gets Ctrl-C past click, which would make it exit 1, the code of a divergence."""


class _Group(click.Group):
    """A group of commands that reports an error in one line, and exits 2."""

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
    commands=_LazyCommands({name: module for module, names in _MODULES.items() for name in names.split()}),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="redrive")
@store_option
def redrive(store: str | None) -> None:
    """Record an AI agent, then replay it in exactly the recorded interleaving.

    RUN is a run's id, the start of one, "last", or the path of a .redrive bundle.
    """
