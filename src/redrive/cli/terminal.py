"""Writing for people. Recorded text is shown, never obeyed."""

import sys

import click


def inert(text: str) -> str:
    """Control characters become escapes, so that they cannot move the cursor or fake a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(message: str, *, prefix: str = "redrive: ") -> None:
    """redrive's own words, apart from the agent's output."""
    # The agent may have replaced or closed the streams.
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()
    if sys.__stderr__ and not sys.__stderr__.closed:
        click.echo(prefix + "\n".join(map(inert, message.split("\n"))), file=sys.__stderr__)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
