"""The viewer and one run in a single file, which works offline."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from redrive._viewer import assets
from redrive._viewer.outline import BLOCK
from redrive._viewer.reading import Reading
from redrive._viewer.resources import RESOURCES
from redrive.engine.events import validation
from redrive.store.errors import RedriveError
from redrive.store.log import Log

# JSON is cut here into pieces, and each is kept once: a chat sends its whole history at every turn.
_CUT, _WORTH_CUTTING = "},", 4096


def export_page(log: Log, output: str | os.PathLike[str]) -> None:
    """The page shows all that `log` holds, so redact that first. Only its owner may read the file."""
    validation.check(log)
    before, after = assets.frame(connects=False)
    path = Path(output)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".redrive-") as folder:
            partial = Path(folder, "page")
            partial.touch(0o600)
            with partial.open("w", encoding="utf-8", newline="") as file:
                file.write(before)
                file.writelines(_elements(Reading(log)))
                file.write(after)
            partial.replace(path)
    except OSError as error:
        raise RedriveError(f"{output} cannot be written: {error.strerror}.") from error


def _answers(reading: Reading) -> Iterator[tuple[str, Any]]:
    for name in ("outline", "summary", "proof", "sources"):
        yield name, {0: RESOURCES[name](reading, 0)}
    pages, first = {}, 0
    while first is not None:
        pages[first] = RESOURCES["story"](reading, first)
        first = pages[first]["next"]
    yield "story", pages


def _elements(reading: Reading) -> Iterator[str]:
    """One for each block of events, so that the page parses only what it shows."""
    yield from (_element(name, answers) for name, answers in _answers(reading))
    pieces: dict[str, int] = {}
    for block, first in enumerate(range(0, reading.last + 1, BLOCK)):
        own = (
            each.seq for each in reading.events[first : first + BLOCK] if each.kind not in ("chunk", "result")
        )
        yield _element(f"lines-{block}", RESOURCES["lines"](reading, block))
        yield _element(
            f"event-{block}", {seq: _packed(RESOURCES["event"](reading, seq), pieces) for seq in own}
        )
    yield _element("pieces", list(pieces))


def _packed(answer: dict[str, Any], pieces: dict[str, int]) -> Any:
    """The answer, or if it is long the ranges of pieces that make up its JSON."""
    text = json.dumps(answer, separators=(",", ":"))
    if len(text) < _WORTH_CUTTING:
        return answer
    ranges: list[list[int]] = []
    for piece in text.split(_CUT):
        number = pieces.setdefault(piece, len(pieces))
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    return ranges


def _element(id: str, value: Any) -> str:
    # With no "<" in it, no recorded text can end the element.
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="kept-{id}">{text}</script>\n'
