"""The plain data that a tool changes in place, in the state or context that it is lent."""

from collections.abc import Iterable
from typing import Any

from redrive.store import codec


class WatchedFields:
    """Compares field by field, so that a client beside the data does not hide the data."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self._holders = list(holders)
        self._before = [_encoded(holder) for holder in self._holders]

    def collect(self) -> list[dict[str, Any]]:
        changes = []
        for index, (holder, before) in enumerate(zip(self._holders, self._before, strict=True)):
            now = _encoded(holder)
            changed = {
                name: codec.decode(new) for name, new in now.items() if new and new != before.get(name)
            }
            if (removed := [name for name in before if name not in now]) or changed:
                changes.append({"holder": index, "set": changed, "removed": removed})
        return changes

    def apply(self, changes: list[dict[str, Any]]) -> None:
        for change in changes:
            holder = self._holders[change["holder"]]
            fields = _fields(holder)
            for name in change["removed"]:
                if isinstance(holder, dict):
                    holder.pop(name, None)
                elif name in fields:
                    object.__delattr__(holder, name)
            for name, value in change["set"].items():
                if _refill(fields.get(name), value):
                    continue
                if isinstance(holder, dict):
                    holder[name] = value
                else:
                    object.__setattr__(holder, name, value)


def _fields(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, dict):
        return dict(holder)
    if type(holder) in (list, set):
        return {None: holder}
    cls = type(holder)
    names = getattr(cls, "__dataclass_fields__", None) or getattr(cls, "__pydantic_fields__", ())
    return {name: getattr(holder, name) for name in names if hasattr(holder, name)}


def _encoded(holder: Any) -> dict[Any, Any]:
    encoded: dict[Any, Any] = {}
    for name, value in _fields(holder).items():
        try:
            encoded[name] = codec.encode(value)
        except (codec.Unencodable, RuntimeError):  # The second: another body is changing it just now.
            encoded[name] = None
    return encoded


def _refill(old: Any, new: Any) -> bool:
    """The graph keeps the container itself, and would not see another put in its place."""
    if type(old) is not type(new) or not isinstance(old, list | dict | set):
        return False
    old.clear()
    (old.extend if isinstance(old, list) else old.update)(new)
    return True
