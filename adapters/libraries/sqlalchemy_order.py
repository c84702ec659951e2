"""Puts an order on what SQLAlchemy keeps in sets by address, so that `create_all` replays.

The sets themselves are sorted as they are read, since tables are often defined before any hook is in.
"""

from collections.abc import Iterator
from typing import Any

from redrive.engine.events.rules import Since
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch


def _is_ordered() -> bool:
    run = current_run()
    return run is not None and run.capture_rules >= Since.REAL_STACKS


def _names_in(item: Any) -> tuple[str, ...]:
    """The sort key of an index or a constraint, which need not have a name."""
    return item.table.fullname, str(item.name), *(column.name for column in item.columns)


class _Indexes(set[Any]):
    """The indexes of one table. It passes for a plain set."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        each = super().__iter__()
        return iter(sorted(each, key=_names_in)) if _is_ordered() else each

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"

    def __reduce__(self) -> tuple[Any, ...]:
        return set, (list(self),)


def _indexes_of(table: Any) -> Any:
    fields = vars(table)
    if "indexes" not in fields:
        raise AttributeError("indexes")
    if type(fields["indexes"]) is set:
        fields["indexes"] = _Indexes(fields["indexes"])
    return fields["indexes"]


def _set_indexes(table: Any, indexes: Any) -> None:
    vars(table)["indexes"] = indexes


def _sorting_the_rest(sort: Any) -> Any:
    """The last entry has the foreign keys that are added by `ALTER TABLE`, as those of a cycle are."""

    def sorting(*args: Any, **kwargs: Any) -> Any:
        tables = sort(*args, **kwargs)
        if _is_ordered():
            tables[-1][1].sort(key=_names_in)
        return tables

    return sorting


def adapt(schema: Any, patch: Patch) -> None:
    patch.set(schema.Table, "indexes", property(_indexes_of, _set_indexes))
    patch.wrap(schema, "sort_tables_and_constraints", _sorting_the_rest)
