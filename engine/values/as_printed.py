"""Logs a result that cannot be encoded, such as a DataFrame or a cursor, by its `str` and `repr`.

A replay gets a stand-in, which the agent may print and pass on. Any other use stops the replay.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import attrs

from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.values import object_state
from redrive.engine.values.by_type import FROM
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.task import here
from redrive.store import codec
from redrive.store.codec import classes, objects
from redrive.store.codec.stand_ins import StandIn
from redrive.store.codec.wire import Node

FIX = "return plain data, or add the type with redrive.register"
# Callbacks for when a stand-in is used, which get that use in words. One stops the current run, if any.
on_use: list[Callable[[str], None]] = []
_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
_OTHERS = (
    "bool len iter next reversed contains getitem setitem delitem call enter exit aenter aexit aiter anext "
    "await eq ne lt le gt ge hash neg pos abs invert int float complex index round bytes fspath format"
)
# Python looks these up on the class, so a stand-in has just those that the real class had.
_OPERATORS = [
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in _OTHERS.split()),
]


@attrs.frozen
class AsPrinted:
    """The logged form of such a result. Logs name this class: see `store/codec/own_classes.py`."""

    # The class, `str()`, `repr()`, the operators that the class has, and where it came from.
    # Older runs lack the last two.
    facts: list[Any]


def describe(secrets: Secrets, value: object, origin: str | None) -> AsPrinted:
    with contextlib.suppress(Exception):
        # Its text may show a credential, which only the name of its attribute gives away.
        state = {name: each for name, each in objects.state(value).items() if type(each) in (str, bytes)}
        secrets.scrub(codec.encode(state))
    cls: type = type(value)
    return AsPrinted(
        [classes.name_of(cls), *object_state.texts(value), _operators_of(cls), *filter(None, [origin])]
    )


def without_text(value: object) -> AsPrinted:
    cls: type = type(value)
    return AsPrinted([classes.name_of(cls), None, None, _operators_of(cls)])


@functools.lru_cache(256)
def _operators_of(cls: type) -> list[str]:
    return [name for name in _OPERATORS if any(vars(base).get(name) for base in cls.__mro__[:-1])]


class _Unlogged(StandIn):
    """The base of the stand-ins. Each has a subclass with the name and the operators of the real class."""

    __slots__ = ("_redrive_facts", "_redrive_node")

    def __init__(self, facts: list[Any]) -> None:
        object.__setattr__(self, "_redrive_facts", facts)
        # As the real one was logged when it was an argument.
        fields = {FROM: facts[4]} if facts[4:] else {}
        object.__setattr__(self, "_redrive_node", Node("opaque", cls=facts[0], fields=fields))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The real class, for `isinstance`. Never a built-in container: C code would bypass our methods."""
        real = _real_class(self)
        return real if real and not issubclass(real, (list, dict, tuple, set, str, bytes)) else type(self)

    def __str__(self) -> str:
        return _text(self, 1)

    def __repr__(self) -> str:
        return _text(self, 2)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _stand_in, (self._redrive_facts,)

    def __getattr__(self, name: str) -> NoReturn:
        # Libraries ask any object whether it has this or that, which the real one mostly had not.
        if is_users_frame(sys._getframe(1)) or any(
            name in vars(base) for base in (_real_class(self) or object).__mro__[:-1]
        ):
            _stop_run(self)
        raise AttributeError(f"This {_name(self)} was logged only as it prints, so has no {name!r}: {FIX}.")

    def __setattr__(self, *_: object) -> NoReturn:
        _used(self)


def _name(stand_in: _Unlogged) -> str:
    return classes.dotted(stand_in._redrive_facts[0])


def _real_class(stand_in: _Unlogged) -> type | None:
    found = classes.in_module(stand_in._redrive_facts[0])
    return found if isinstance(found, type) else None


def _text(stand_in: _Unlogged, which: int) -> str:
    text: object = stand_in._redrive_facts[which]
    if isinstance(text, str):
        return text
    if here.task:
        _stop_run(stand_in)
    return f"<{_name(stand_in)}, not logged>"


def _used(stand_in: _Unlogged, *args: object, **kwargs: object) -> NoReturn:
    _stop_run(stand_in)
    raise TypeError(f"This {_name(stand_in)} was logged only as it prints, so cannot be used: {FIX}.")


def _stop_run(stand_in: _Unlogged) -> None:
    """Stops the current run, if any. An ordinary error would not do: the agent may catch it and go on."""
    for callback in on_use:
        callback(f"using the {_name(stand_in)} that could not be logged")


def _by_identity(name: str) -> Any:
    """Makes `__eq__` or `__hash__`. The codec calls these to rebuild a set or a dict, which is allowed."""
    return lambda self, *other: _used(self) if here.task else getattr(object, name)(self, *other)


@functools.lru_cache(256)
def _class_for(name: str, *operators: str) -> Any:
    module, _, qualname = name.partition(":") if ":" in name else name.rpartition(".")
    methods: dict[str, Any] = {each: _used for each in operators if each in _OPERATORS}
    methods |= {each: _by_identity(each) for each in ("__eq__", "__hash__") if each in operators}
    if "__format__" in methods:
        methods["__format__"] = lambda self, spec: _used(self) if spec else str(self)
    names = {"__module__": module, "__qualname__": qualname, "__slots__": (), "_redrive_stand_in": True}
    return type(qualname.rpartition(".")[2], (_Unlogged,), names | methods)


def _stand_in(facts: list[Any]) -> Any:
    name, _, _, *operators = facts
    return _class_for(name, *(operators[0] if operators else ()))(facts)


codec.register(AsPrinted, lambda value: value.facts, _stand_in)
