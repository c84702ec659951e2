"""`redrive.compare`: finds the first difference between two runs."""

from collections.abc import Callable, Iterable
from typing import Any

from redrive._api.replay import Ref, find
from redrive._compare.comparison import Comparison, Level, compare_logs
from redrive._compare.difference import Difference, Side
from redrive._settings import StorePath, as_list
from redrive.engine.explore.failures import failed_check
from redrive.engine.logs.history import Run
from redrive.engine.program import user_code


def compare(
    a: Ref,
    b: Ref,
    /,
    *,
    level: Level = "decision",
    ignore: Iterable[str] = (),
    check: str | Callable[[Run], Any] | None = None,
    store: StorePath = None,
) -> Comparison:
    """The first difference between two runs. At the outcome level a `check` of `b` is the whole verdict."""
    one, other, ignore = find(a, store), find(b, store), as_list(ignore)

    def judge() -> Difference | None:
        assert check is not None
        function = user_code.function(check, "check") if isinstance(check, str) else check
        failure = failed_check(function, b if isinstance(b, Run) else other)
        sides = Side(None, "", ["-"]), Side(None, "", ["fails the check"])
        return Difference(failure.error, *sides) if failure else None

    with one._open() as ours, other._open() as theirs:
        return compare_logs(ours, theirs, level, ignore, None if check is None else judge)
