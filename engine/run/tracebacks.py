"""Keeps where an error was raised, so that a replay's traceback reads like the recording's."""

import ast
import itertools
from collections.abc import Iterator
from types import TracebackType
from typing import Any

from redrive.scheduler.origins import Origin, origin_of

# File, function, first and last line, first and last column.
Place = list[Any]


def trim(error: BaseException) -> None:
    """Drops the frames by which redrive reached a call's body."""
    traceback = error.__traceback__
    while traceback and _is_ours(traceback):
        traceback = traceback.tb_next
    error.__traceback__ = traceback


def hide_machinery(error: BaseException) -> None:
    """Drops all of redrive's frames, so that the traceback is the one `python` would print."""
    for each in _chain(error, set()):
        trim(each)
        traceback = each.__traceback__
        while traceback:
            while traceback.tb_next and _is_ours(traceback.tb_next):
                traceback.tb_next = traceback.tb_next.tb_next
            traceback = traceback.tb_next


def _is_ours(traceback: TracebackType) -> bool:
    frame = traceback.tb_frame
    ours = frame.f_globals.get("__name__", "").startswith("redrive.")
    return ours and origin_of(frame.f_code.co_filename) is Origin.PLUMBING


def places(error: BaseException) -> list[list[Place]]:
    """The traceback of each error in the chain."""
    return [list(_places(each.__traceback__)) for each in _chain(error, set())]


def restore(error: BaseException, tracebacks: list[list[Place]]) -> None:
    for each, recorded in zip(_chain(error, set()), tracebacks, strict=False):
        traceback = None
        for place in reversed(recorded):
            made = _raise_at(*place)
            traceback = TracebackType(traceback, made.tb_frame, made.tb_lasti, made.tb_lineno)
        each.__traceback__ = traceback


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for other in (
            *members,
            error.__cause__ or (None if error.__suppress_context__ else error.__context__),
        ):
            yield from _chain(other, seen)


def _places(traceback: TracebackType | None) -> Iterator[Place]:
    while traceback:
        code, line = traceback.tb_frame.f_code, traceback.tb_lineno or 0
        positions = itertools.islice(code.co_positions(), max(traceback.tb_lasti, 0) // 2, None)
        _, last, first_column, last_column = next(positions, (None,) * 4)
        yield [code.co_filename, code.co_name, line, last or line, first_column or 0, last_column or 0]
        traceback = traceback.tb_next


def _raise_at(file: str, function: str, line: int, last: int, column: int, last_column: int) -> TracebackType:
    """A frame can only be made by running code, so this looks up a name that is not there."""
    name = ast.Name(
        "_",
        ast.Load(),
        lineno=line,
        end_lineno=max(last, line),
        col_offset=column,
        end_col_offset=last_column,
    )
    try:
        eval(compile(ast.Expression(name), file, "eval").replace(co_name=function), {"__builtins__": {}})
    except NameError as error:
        assert error.__traceback__ and error.__traceback__.tb_next
        return error.__traceback__.tb_next
    raise AssertionError("the name was found")
