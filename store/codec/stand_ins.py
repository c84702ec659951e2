"""Stand-ins for an object that was not logged, or whose class is not here."""

import functools
from typing import Any, NoReturn

from redrive.store.codec.classes import dotted, name_of
from redrive.store.codec.wire import Node


class StandIn:
    """The base of all stand-ins. Each keeps its node, so that it encodes as the original did."""

    __slots__ = ()
    _redrive_stand_in = True
    _redrive_node: Node


class Opaque(StandIn):
    """Something that is logged by its type alone."""

    __slots__ = ("_redrive_node",)

    def __init__(self, name: str, node: Node | None = None) -> None:
        object.__setattr__(self, "_redrive_node", node or Node("opaque", cls=name))

    def __repr__(self) -> str:
        return f"<{dotted(self._redrive_node.cls or '')}, logged by its type alone>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Opaque, (self._redrive_node.cls, self._redrive_node)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self!r} has no attribute {name!r}. To log its content, use redrive.register.")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        self.__getattr__(name)

    def _refuse(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise TypeError(f"{self!r} cannot be used. To log its content, use redrive.register.")

    __call__ = __getitem__ = __setitem__ = __iter__ = _refuse
    __enter__ = __exit__ = __aenter__ = __aexit__ = _refuse


class Unknown(StandIn):
    """An object whose class is not here. Its fields are its attributes."""

    __slots__ = ("__dict__", "_redrive_node")

    def __init__(self, node: Node, attributes: dict[str, Any]) -> None:
        self._redrive_node = node
        vars(self).update(attributes)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{dotted(self._redrive_node.cls or self._redrive_node.kind)}({fields})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unknown) and self._redrive_node == other._redrive_node

    def __hash__(self) -> int:
        return hash(self._redrive_node.cls)


@functools.lru_cache(maxsize=256)
def error_class(name: str, base: type) -> Any:
    """An exception class called `name`, whose instances print their `_redrive_message`."""
    module, _, qualname = name.partition(":")
    namespace = {
        "__module__": module,
        "__qualname__": qualname,
        "__slots__": ("_redrive_node", "_redrive_message"),
        "__str__": lambda self: getattr(self, "_redrive_message", ""),
        "_redrive_stand_in": True,
    }
    return type(qualname.rpartition(".")[2], (base, StandIn), namespace)


def left_out(value: object) -> object:
    """A marker for `value`, which is too large to log. It matches any value, and an error stays an error."""
    name = name_of(type(value))
    if issubclass(type(value), BaseException):
        return Unknown(Node("exception", ["", [], None], name), {})
    return Opaque(name, Node("opaque", cls=name, detail={"left_out": True}))


class Owner:
    """A method's `self`, which is logged by its type even if it could be encoded."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


def as_owner(value: object) -> object:
    return by_type(value) if issubclass(type(value), StandIn) else Owner(value)


def by_type(value: object) -> object:
    """A marker for `value` that is logged by its type alone."""
    if issubclass(type(value), StandIn):
        stand_in: Any = value
        return Opaque(stand_in._redrive_node.cls or name_of(type(value)))
    return Opaque(name_of(type(value)))
