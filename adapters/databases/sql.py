"""Names an SQL statement for the log and guesses its effect, whatever the driver."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from redrive.adapters.seams import learn_by_name
from redrive.engine.run.calls import Effect
from redrive.engine.secrets.detection import detector
from redrive.engine.secrets.detection.names import Strength, strength

_FIRST_WORD = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(\w+)", re.DOTALL)
_READING = ("select", "show", "values", "table", "with")
_INSERTED = re.compile(r"(?i)\(([^()]*)\)\s*values\s*\(([^()]*)\)")
_MARK = re.compile(r"""(?:\b(?P<column>\w{1,80})["`\]]?\s*=\s*)?(?:\?|%s|\$(?P<number>\d+))""")
_WRITING = re.compile(r"(?i)\b(insert|update|delete|replace|merge|into|nextval|setval)\b|;\s*\S")


# How SQLAlchemy asks SQLite and MySQL about a table.
_REFLECTING = re.compile(
    r"""(?i)describe [`\w.]+"""
    r"""|pragma ([\w"]+\.)?(table_x?info|index_list|index_x?info|foreign_key_list)\("[^"]*"\)"""
)
# The words that may stand before a bracket: SQL's own, types, and built-in functions that change nothing.
_HARMLESS = """
    select from where and or not in on as by is join exists any all some values using over filter group having
    when then else case between like ilike distinct union intersect except limit offset lateral set conflict
    returning row array materialized partition cast char varchar numeric decimal timestamp time vector bit
    count sum avg min max coalesce nullif ifnull greatest least abs round floor ceil ceiling mod power sqrt
    lower upper length char_length trim ltrim rtrim substr substring concat concat_ws position left right
    now date datetime extract date_trunc date_part to_char strftime julianday date_format random rand
    row_number rank dense_rank lag lead array_agg string_agg group_concat unnest cardinality generate_series
    json_extract json_quote json_unquote json_agg jsonb_agg json_build_object jsonb_build_object to_jsonb
    to_tsvector to_tsquery plainto_tsquery websearch_to_tsquery ts_rank
"""
_HARMLESS_WORDS = frozenset(_HARMLESS.split())
_BEFORE_A_BRACKET = re.compile(r"""(?<![\w.$"`\]])([\w.$"`\]]++)\s*+\(""")
_TABLE_INSERTED_INTO = re.compile(r"""(?i)^\s*insert into [\w."`]+""")
# Comments, which can hide a call, and what reaches a variable, a sequence or another statement.
_OBSCURE = re.compile(r"(?i)--|/\*|#(?!>)|@\w|\.\s|\bnext\s+value\b|;\s*\S")
_TEMPORARY = re.compile(r"(?i)\btemp(orary)?\b|;\s*\S")
_ON_ROWS = (*_READING, "insert", "update", "delete", "merge")


class Statement(NamedTuple):
    """What the text of a statement shows."""

    word: str
    effect: Effect
    # Whether it calls no unknown function, and leaves nothing on its connection once its transaction ends.
    is_plain: bool
    may_hold_secret: bool


def describe(sql: object, parameters: dict[str, Any]) -> tuple[str, Effect, Any]:
    """Returns a statement's name, effect and arguments. A SELECT is only presumed to be a read."""
    statement, args = describe_fully(sql, parameters)
    return statement.word, statement.effect, args


def describe_fully(sql: object, parameters: dict[str, Any]) -> tuple[Statement, dict[str, Any]]:
    text = sql.decode(errors="replace") if isinstance(sql, bytes) else str(sql)
    statement = examine(text)
    if statement.may_hold_secret:
        learn_by_name(_by_column(text, parameters))
    return statement, {"sql": text, **parameters}


def examine(text: str) -> Statement:
    return _examine(text) if len(text) < 10_000 else _examine.__wrapped__(text)


@functools.lru_cache(1024)
def _examine(text: str) -> Statement:
    word = first_word(text)
    effect: Effect = "read" if word in _READING and not _WRITING.search(text) else "write"
    if word in ("create", "alter", "drop", "savepoint", "release", "rollback"):
        is_plain = not _TEMPORARY.search(text) and (word != "rollback" or " to " in text.lower())
    else:
        names = _BEFORE_A_BRACKET.findall(_TABLE_INSERTED_INTO.sub("", text).lower())
        is_known = _HARMLESS_WORDS.issuperset(names) and not _OBSCURE.search(text)
        is_plain = word in _ON_ROWS and is_known and not (word == "select" and "into" in text.lower().split())
    return Statement(word, effect, is_plain, detector.has_signs(text.encode(errors="replace")))


def is_reflecting(text: str) -> bool:
    return bool(_REFLECTING.fullmatch(text))


def learn_secrets(columns: tuple[str, ...], rows: Sequence[Any]) -> None:
    """Learns what rows have in a column such as `password`, since the log has them without its name."""
    for at in _secret_columns(columns):
        learn_by_name((columns[at], row[at]) for row in rows if type(row) is list and type(row[at]) is str)


@functools.lru_cache(1024)
def _secret_columns(columns: tuple[str, ...]) -> list[int]:
    return [at for at, name in enumerate(columns) if strength(str(name)) > Strength.WEAK]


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
