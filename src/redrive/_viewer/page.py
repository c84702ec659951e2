"""Builds the viewer as one HTML file: for the server, or with a run's data as an offline export."""

import base64
import functools
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from redrive._viewer.outline import BLOCK
from redrive._viewer.reading import Reading
from redrive._viewer.resources import RESOURCES
from redrive.engine.events import validation
from redrive.store.errors import RedriveError
from redrive.store.events import AnswerEvent
from redrive.store.log import Log

# JSON is cut here into pieces, and each is kept once: a chat sends its whole history at every turn.
_CUT, _WORTH_CUTTING = "},", 4096

_STATIC = resources.files("redrive._viewer") / "static"
# The only forms of import and export that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


def export_page(log: Log, output: str | os.PathLike[str]) -> None:
    """Writes a page with all that `log` holds, so redact that first. Only its owner may read the file."""
    validation.check(log)
    before, after = frame(connects=False)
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


def frame(*, connects: bool) -> tuple[str, str]:
    """The page's HTML before an exported run's data, and after it."""
    page = _read("page.html").replace("{policy}", policy(connects=connects))
    before, _, after = page.partition("{data}")
    return before.replace("{style}", _style()), after.replace("{script}", _script())


def policy(*, connects: bool) -> str:
    """The content security policy. It allows only the viewer's own script and style, by their hashes.

    So a picture in a prompt shows only if its bytes were in the request. With trusted types required and none
    allowed, the browser refuses to parse any string as markup.
    """
    rules = [
        "default-src 'none'",
        f"script-src {_hash(_script())}",
        f"style-src {_hash(_style())}",
        "img-src data:",
        *["connect-src 'self'"] * connects,
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    ]
    return "; ".join(rules)


@functools.cache
def _script() -> str:
    """Bundles the modules. A file cannot import from itself, so each becomes a function, after those it
    needs.
    """
    linked: dict[str, str] = {}

    def link(name: str) -> None:
        if name not in linked:
            source = _read(name)
            for _, needed in _IMPORT.findall(source):
                link(needed)
            exports = ", ".join(export for _, export in _EXPORT.findall(source))
            inside = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
            linked[name] = f'modules["{name}"] = (() => {{\n{inside}return {{ {exports} }};\n}})();\n'

    link("main.js")
    return "\nconst modules = {};\n" + "".join(linked.values())


@functools.cache
def _style() -> str:
    return "".join(
        _read(name) for name in sorted(each.name for each in _STATIC.iterdir()) if name.endswith(".css")
    )


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _answers(reading: Reading) -> Iterator[tuple[str, Any]]:
    for name in ("outline", "summary", "proof", "sources"):
        yield name, {0: RESOURCES[name](reading, 0)}
    pages, first = {}, 0
    while first is not None:
        pages[first] = RESOURCES["story"](reading, first)
        first = pages[first]["next"]
    yield "story", pages


def _elements(reading: Reading) -> Iterator[str]:
    """The run's data, in an element for each block of events, so that the page parses only what it shows."""
    yield from (_element(name, answers) for name, answers in _answers(reading))
    pieces: dict[str, int] = {}
    for block, first in enumerate(range(0, reading.last + 1, BLOCK)):
        own = (
            each.seq for each in reading.events[first : first + BLOCK] if not isinstance(each, AnswerEvent)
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
