"""A framework turns what a tool returns into text, so its tools return anything: a DataFrame, a row."""

import inspect
from collections.abc import AsyncIterator, Iterator
from typing import Any, NoReturn

from redrive.store import codec


class AsPrinted:
    """On replay, in the place of an object that could not be logged."""

    __slots__ = ("_texts",)

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts

    def __str__(self) -> str:
        return self._texts[1]

    def __repr__(self) -> str:
        return self._texts[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return AsPrinted, (self._texts,)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"This {self._texts[0]} was logged only as it prints, so has no {name!r}. Use redrive.register."
        )


codec.register(AsPrinted, lambda value: value._texts, AsPrinted)


def in_place_of(value: Any, types: list[str]) -> Any:
    """`value` with an `AsPrinted` for each part that cannot be logged, whose type is added to `types`."""
    try:
        codec.encode(value)
    except codec.Unencodable:
        # The text of these says nothing of what they will give.
        if isinstance(value, Iterator | AsyncIterator) or inspect.isawaitable(value):
            raise
    else:
        return value
    if type(value) is dict:
        return {key: in_place_of(each, types) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(in_place_of(each, types) for each in value)
    types.append(name := f"{type(value).__module__}.{type(value).__qualname__}")
    return AsPrinted([name, str(value), repr(value)])
