"""Printing reports and messages, so that recorded text cannot control the terminal."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

# Above the descriptors that the agent's first files get.
_OUT_OF_THE_WAY = 100


def inert(text: str) -> str:
    """Escapes control characters, so that they cannot move the cursor or fake a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def encodable(text: str) -> str:
    """Escapes the characters that the terminal's encoding lacks."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def echo(line: str = "") -> None:
    """Prints a line of a report to standard output."""
    click.echo(encodable(line))


def echo_json(report: Any, **more: Any) -> None:
    """Prints a dict or an attrs instance, and any `more` fields, as one line of JSON."""
    import json

    import attrs

    fields = report if isinstance(report, dict) else attrs.asdict(report)
    echo(json.dumps(fields | more, default=attrs.asdict))


def progress_bar(label: str, length: int) -> Any:
    """A bar on standard error, if that is a terminal. Its `update` may be given words to show beside it."""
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
    """Prints a message from redrive to standard error, after any output that the agent has buffered."""
    # The agent may have replaced, detached or closed the streams.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    text = prefix + "\n".join(map(inert, message.split("\n"))) + "\n"
    with contextlib.suppress(OSError):
        os.write(2, text.encode(sys.getfilesystemencoding(), "backslashreplace"))


@contextlib.contextmanager
def standard_error_kept() -> Iterator[None]:
    """Puts descriptor 2 back. An agent that redirects it, as pytest does, may be stopped before it can."""
    import fcntl

    kept = None
    with contextlib.suppress(OSError):
        kept = fcntl.fcntl(2, fcntl.F_DUPFD_CLOEXEC, _OUT_OF_THE_WAY)
    try:
        yield
    finally:
        if kept is not None:
            with contextlib.suppress(OSError):
                os.dup2(kept, 2)
                os.close(kept)


def say_late(line: str) -> None:
    """Reports what the guard kept an exit handler or a finalizer from doing, after the verdict."""
    say(f"as the process ended: {line}")
