"""The debugger's commands by name. A command's docstring is its help."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from redrive.engine.debug.index import listed
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.cli.debugger.shell import Shell

Action = Callable[["Shell", str], None]


@attrs.frozen
class Command:
    name: str
    arguments: str
    short: tuple[str, ...]
    action: Action
    # Whether an empty line does it again.
    repeats: bool

    @property
    def help(self) -> list[str]:
        return [line.strip() for line in (self.action.__doc__ or "").strip().split("\n")]


COMMANDS: dict[str, Command] = {}


def command(usage: str, *short: str, repeats: bool = True) -> Callable[[Action], Action]:
    def add(action: Action) -> Action:
        name, _, arguments = usage.partition(" ")
        COMMANDS[name] = Command(name, arguments, short, action, repeats)
        return action

    return add


def find(word: str) -> Command | None:
    """By its name, a short form, or a start of its name that no other has."""
    for each in COMMANDS.values():
        if word == each.name or word in each.short:
            return each
    started = [name for name in COMMANDS if len(word) > 1 and name.startswith(word)]
    if len(started) > 1:
        raise RedriveError(f"{word!r} could be {listed(started, 'or')}.")
    return COMMANDS[started[0]] if started else None


def number(text: str, what: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise RedriveError(
            f"{what} must be a number, not {text!r}." if text else f"{what} is missing."
        ) from None


def counted(text: str) -> tuple[int, str]:
    """A count may come before the other words or after them."""
    words = text.split()
    at = next((at for at in (0, -1) if words and words[at].lstrip("+-").isdecimal()), None)
    count = 1 if at is None else int(words.pop(at))
    if count < 1:
        raise RedriveError(f"A count must be at least 1, not {count}.")
    return count, " ".join(words)


def required(text: str, usage: str) -> str:
    if not text:
        raise RedriveError(f"Usage: {usage}")
    return text


def nothing(text: str, name: str) -> None:
    if text:
        raise RedriveError(f"{name} takes no argument, and got {text!r}.")
