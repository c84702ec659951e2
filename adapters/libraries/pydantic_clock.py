"""Makes pydantic's `FutureDatetime`, `PastDate` and the like follow the log's clock in a replay.

pydantic-core reads the clock natively, but first asks `time.localtime`, which is logged. So a recording is
left alone, and a run that follows a log builds validators that compare with that reading.
"""

import contextlib
import datetime
import functools
import inspect
import sys
import time
from typing import Any

from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler import real
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

# Of a schema, the keys that hold the user's values, or nothing that validates.
_NOT_SCHEMAS = frozenset({"config", "default", "expected", "members", "metadata", "serialization"})


def adapt(module: Any, patch: Patch) -> None:
    patch.need_parameters(patch.get(module, "create_schema_validator"), "schema", "config")
    patch.wrap(module, "create_schema_validator", _following_the_log)


def _following_the_log(create: Any) -> Any:
    def creating(schema: Any, *args: Any, **kwargs: Any) -> Any:
        run = here.thread.scheduler.world if here.thread else isolation.loading_for.get()
        native, logged = create(schema, *args, **kwargs), schema
        if isinstance(run, ActiveRun):
            logged = run.only_live(lambda: schema, lambda: _with_logged_clock(schema))
        if logged is schema:
            return native
        given = inspect.signature(create).bind(logged, *args, **kwargs)
        # An error is headed by it.
        given.arguments["config"] = {**(given.arguments.get("config") or {}), "title": native.title}
        return create(*given.args, **given.kwargs)

    return creating


def _with_logged_clock(node: Any) -> Any:
    """A core schema, or a part of one, with no `now_op`. What has none is given back as it is."""
    if type(node) in (list, tuple):
        items = list(map(_with_logged_clock, node))
        return node if all(new is old for new, old in zip(items, node, strict=True)) else type(node)(items)
    if type(node) is not dict:
        return node
    kind = node["type"] if type(node.get("type")) is str else None
    if kind in ("date", "datetime") and node.get("now_op"):
        inner = {key: value for key, value in node.items() if key not in ("now_op", "ref")}
        check = functools.partial(_check, kind, node["now_op"], node.get("now_utc_offset"))
        return _core().core_schema.no_info_after_validator_function(check, inner, ref=node.get("ref"))
    changed = {
        key: new
        for key, old in node.items()
        if not (kind and key in _NOT_SCHEMAS) and (new := _with_logged_clock(old)) is not old
    }
    if kind == "union" and "choices" in changed:
        changed["choices"] = list(map(_labelled, changed["choices"], node["choices"]))
    return node | changed if changed else node


def _labelled(choice: Any, original: Any) -> Any:
    """An error names a union's member by its validator, and must name the original."""
    if choice is not original and type(choice) is dict:
        with contextlib.suppress(_core().SchemaError):
            return choice, _core().SchemaValidator(original).title
    return choice


def _check(kind: str, side: str, offset: int | None, value: Any) -> Any:
    seconds = time.time()
    offset = real.localtime(seconds).tm_gmtoff if offset is None else offset
    now: Any = datetime.datetime.fromtimestamp(seconds, datetime.timezone(datetime.timedelta(seconds=offset)))
    if kind == "date":
        now = now.date()
    elif value.utcoffset() is None:
        now = now.replace(tzinfo=None)
    if not (value < now if side == "past" else value > now):
        raise _core().PydanticKnownError(f"{kind}_{side}")
    return value


def _core() -> Any:
    return sys.modules["pydantic_core"]
