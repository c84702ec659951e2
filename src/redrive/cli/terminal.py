"""Writing for people. Recorded text is shown, never obeyed."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import Any

import click


def inert(text: str) -> str:
    """Control characters become escapes, so that they cannot move the cursor or fake a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def encodable(text: str) -> str:
    """What the terminal's encoding lacks becomes an escape."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def echo(line: str = "") -> None:
    """A line of a report."""
    click.echo(encodable(line))


def progress_bar(label: str, length: int) -> Any:
    """Its `update` may be given words to show beside it."""
    return click.progressbar(
        length=length,
        label=label,
        show_pos=True,
        item_show_func=lambda text: text,
        width=20,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    )


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[inert(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if name in ("RUNS", "CALLS", "TOKENS") else cell.ljust(width)
            for cell, width, name in zip(row, widths, columns, strict=True)
        )
        echo("  ".join(padded).rstrip())


def say(message: str, *, prefix: str = "redrive: ") -> None:
    """redrive's own words, apart from the agent's output."""
    # The agent may have replaced, detached or closed the streams.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    text = prefix + "\n".join(map(inert, message.split("\n"))) + "\n"
    with contextlib.suppress(OSError):
        os.write(2, text.encode(sys.getfilesystemencoding(), "backslashreplace"))


def say_late(line: str) -> None:
    """Of what exit handlers and finalizers were kept from, after the verdict."""
    say(f"as the process ended: {line}")
