"""Encodes dataclasses, attrs classes and enums, and reads and sets the attributes of any instance."""

import contextlib
import enum
import functools
from types import MemberDescriptorType
from typing import Any

from redrive.store.codec import classes
from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.sizes import plain_size
from redrive.store.codec.wire import Node
from redrive.store.codec.writer import Write, Writer


@functools.lru_cache(maxsize=1024)
def slots(cls: type) -> dict[str, MemberDescriptorType]:
    """The attributes kept outside `__dict__`: `__slots__`, and the members of built-in exceptions."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base) or issubclass(base, BaseException)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and name not in ("__dict__", "__weakref__")
    }


@functools.lru_cache(maxsize=1024)
def derived(cls: type) -> frozenset[str]:
    """Attributes that are no part of the value: equal objects may or may not have them."""
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    cached = {name for name, member in members.items() if isinstance(member, functools.cached_property)}
    return frozenset({"__orig_class__", *cached})


def state(value: object) -> dict[str, Any]:
    """The attributes of `value`, read without running its properties or `__getattr__`."""
    cls: type = type(value)
    found = {}
    for name, member in slots(cls).items():
        with contextlib.suppress(AttributeError):
            found[name] = member.__get__(value)
    if cls.__dictoffset__:
        found.update(object.__getattribute__(value, "__dict__"))
    for name in derived(cls):
        found.pop(name, None)
    if "_attrs_cached_hash" in found:
        found["_attrs_cached_hash"] = None  # It depends on the hash seed; attrs works it out again.
    return found


def restore(value: Any, attributes: dict[str, Any]) -> Any:
    """Set attributes without running `__setattr__`, which validates, or refuses if the class is frozen."""
    cls: type = type(value)
    members = slots(cls)
    for name, attribute in attributes.items():
        if name in members:
            members[name].__set__(value, attribute)
        elif cls.__dictoffset__:
            object.__getattribute__(value, "__dict__")[name] = attribute
        else:
            raise classes.NoSuchClass(f"the class of that name has no field {name!r}")
    return value


def is_record(cls: type) -> bool:
    declared = hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__attrs_attrs__")
    return declared and classes.native_base(cls) is object


def cached(value: object) -> dict[str, Any]:
    """What its cached properties have worked out. A result keeps that, since it may not come out the same."""
    cls: type = type(value)
    if not cls.__dictoffset__ or len(names := derived(cls)) == 1:
        return {}
    attributes = object.__getattribute__(value, "__dict__").items()
    return {name: each for name, each in attributes if name in names and plain_size(each) is not None}


def _write_object(writer: Writer, value: object) -> Node:
    attributes = state(value) | cached(value) if writer.is_result else state(value)
    return writer.node("object", type(value), fields=writer.mapping(attributes))


def _read_object(reader: Reader, node: Node) -> Any:
    cls = reader.find(node, is_record)
    return restore(object.__new__(cls), reader.read(node.fields))


def _write_enum(writer: Writer, value: enum.Enum) -> Node:
    cls = type(value)
    # The name is enough to find a member, whatever its value is. A mix of flags has only a value.
    named = cls._member_map_.get(value._name_) is value
    losses = len(writer.losses)
    body = writer.write(value._value_, lenient=named)
    if named:
        del writer.losses[losses:]
    return writer.node("enum", cls, body, detail={"name": value._name_} if named else {})


def _read_enum(reader: Reader, node: Node) -> Any:
    cls = reader.find(node, lambda cls: issubclass(cls, enum.Enum))
    try:
        return cls._member_map_[node.detail["name"]] if "name" in node.detail else cls(reader.read(node.body))
    except (KeyError, ValueError):
        member = node.detail.get("name", "of that value")
        raise classes.NoSuchClass(f"that enum has no member {member}") from None


def choose(cls: type) -> Write | None:
    if issubclass(cls, enum.Enum):
        return _write_enum
    return _write_object if is_record(cls) else None


READERS: dict[str, Read] = {"object": _read_object, "enum": _read_enum}
