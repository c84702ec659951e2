"""Names an SQL statement for the log and guesses its effect, whatever the driver."""

import json
import re
from collections.abc import Iterator
from typing import Any

from redrive.engine.run.calls import Effect, current_run
from redrive.engine.secrets.detection import detector
from redrive.engine.secrets.detection.names import Strength, strength
from redrive.scheduler.task import acting_as

_FIRST_WORD = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(\w+)", re.DOTALL)
_READING = ("select", "show", "values", "table", "with")
_INSERTED = re.compile(r"(?i)\(([^()]*)\)\s*values\s*\(([^()]*)\)")
_MARK = re.compile(r"""(?:\b(?P<column>\w{1,80})["`\]]?\s*=\s*)?(?:\?|%s|\$(?P<number>\d+))""")
_WRITING = re.compile(r"(?i)\b(insert|update|delete|replace|merge|into|nextval|setval)\b|;\s*\S")


def describe(sql: object, parameters: dict[str, Any]) -> tuple[str, Effect, Any]:
    """Returns a statement's name, effect and arguments. A SELECT is only presumed to be a read."""
    text = sql.decode(errors="replace") if isinstance(sql, bytes) else str(sql)
    word = first_word(text)
    effect: Effect = "read" if word in _READING and not _WRITING.search(text) else "write"
    if detector.has_signs(text.encode(errors="replace")) and (run := current_run()):
        with acting_as(None):
            for column, value in _by_column(text, parameters):
                run.secrets.learn(json.dumps({column: value}))
    return word, effect, {"sql": text, **parameters}


def _by_column(text: str, parameters: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the text among positional parameters that goes to a column such as `password`."""
    inserted = _INSERTED.search(text)
    columns = {}
    for number, mark in enumerate(_MARK.finditer(text)):
        column = mark["column"]
        if inserted and inserted.start(2) <= mark.start() < inserted.end(2):
            names = inserted[1].split(",")[text.count(",", inserted.start(2), mark.start()) :]
            column = names[0].strip('\n\t "`[]') if names else None
        if column and strength(column) > Strength.WEAK:
            columns[int(mark["number"]) - 1 if mark["number"] else number] = column
    waiting = list(parameters.values()) if columns else []
    for row in waiting:
        if isinstance(row, list | tuple):
            waiting += (each for each in row if isinstance(each, list | tuple))
            cells = ((column, row[at]) for at, column in columns.items() if 0 <= at < len(row))
            yield from ((column, value) for column, value in cells if type(value) is str)


def first_word(text: str) -> str:
    return match[1].lower() if (match := _FIRST_WORD.match(text)) else "query"
