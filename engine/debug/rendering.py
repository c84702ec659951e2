"""Values as text: `repr`, except that an object with none of its own shows its fields, and no address."""

import collections
import hashlib
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from redrive.engine.debug.evaluation import summary
from redrive.scheduler.origins import is_users_class

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    dict: ("{", "}"),
}
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_RECORDS = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__")
_DEEPEST = 100


class _Node(NamedTuple):
    """A container or an object with its items, which can be laid out on one line or on several."""

    opening: str
    items: list[tuple[str, "_Node | str"]]
    closing: str


def render(value: Any, width: int | None = None) -> str:
    """Returns the value as one line, or with `width` as many as it takes."""
    return _lay_out(_parts(value, (), opens_records=width is not None), width, 0)


def _parts(value: Any, above: tuple[int, ...], *, opens_records: bool) -> _Node | str:
    cls = type(value)
    if id(value) in above or len(above) > _DEEPEST:
        return "..."

    def inside(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, _Node | str]]:
        return [(key, _parts(each, (*above, id(value)), opens_records=opens_records)) for key, each in pairs]

    if cls in _BRACKETS and value:
        opening, closing = _BRACKETS[cls]
        if cls is dict:
            return _Node(opening, inside((f"{_repr(key)}: ", each) for key, each in value.items()), closing)
        return _Node(opening, inside(("", each) for each in value), closing)
    is_bare = _has_no_repr(cls) and (is_users_class(cls) or not above)
    if (is_bare or (opens_records and _is_record(cls))) and (fields := _fields(value)):
        shown = [(name, each) for name, each in fields.items() if is_users_class(cls) or name[:1] != "_"]
        if shown:
            return _Node(f"{cls.__name__}(", inside((f"{name}=", each) for name, each in shown), ")")
    return _repr(value)


def _lay_out(node: _Node | str, width: int | None, indent: int, taken: int = 0) -> str:
    if isinstance(node, str):
        return node
    flat = ", ".join(key + _lay_out(each, None, 0) for key, each in node.items)
    flat = node.opening + flat + "," * (node.opening == "(" and len(node.items) == 1) + node.closing
    if width is None or indent + taken + len(flat) <= width:
        return flat
    pad = " " * (indent + 4)
    lines = [f"{pad}{key}{_lay_out(each, width, indent + 4, len(key))},\n" for key, each in node.items]
    return f"{node.opening}\n{''.join(lines)}{' ' * indent}{node.closing}"


def _repr(value: Any) -> str:
    try:
        text = repr(value)
    except Exception as error:
        return f"<{type(value).__name__}, whose repr raised {summary(error)}>"
    return _ADDRESS.sub("", text) if text.startswith("<") else text


def _has_no_repr(cls: Any) -> bool:
    return cls.__repr__ is object.__repr__


def _is_record(cls: type) -> bool:
    return any(hasattr(cls, mark) for mark in _RECORDS)


def _fields(value: Any) -> dict[str, Any]:
    fields = dict(getattr(value, "__dict__", {}))
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items():
            if (
                type(slot).__name__ == "member_descriptor"
                and not name.startswith("__")
                and hasattr(value, name)
            ):
                fields[name] = slot.__get__(value)
    return fields


def fingerprint(value: Any) -> bytes:
    """A hash that changes when anything inside the value does, whatever a `repr` leaves out."""
    digest, todo = hashlib.sha256(), [value]
    # The objects too, or a temporary one's address might be taken for another's.
    seen: dict[int, Any] = {}
    while todo:
        each = todo.pop()
        cls = type(each)
        if cls in (str, int, float, bool, bytes) or each is None:
            digest.update(f"{hex(each) if cls is int else ascii(each)}\n".encode())
            continue
        inside: list[Any] = []
        if issubclass(cls, dict):
            inside = [part for pair in dict.items(each) for part in pair]
        elif issubclass(cls, _SEQUENCES):
            inside = list(each)
        elif _is_record(cls) or is_users_class(cls) or (each is value and _has_no_repr(cls)):
            inside = [part for pair in _fields(each).items() for part in pair] or [_repr(each)]
        elif cls.__module__ == "numpy" and hasattr(each, "tobytes"):
            digest.update(each.tobytes())
        else:
            digest.update(_repr(each).encode(errors="replace"))
        digest.update(f"{cls.__name__} {len(inside)}\n".encode())
        if id(each) not in seen:
            seen[id(each)] = each
            todo += inside
    return digest.digest()
