"""A function's arguments as the log keeps them: by name, in the signature's order, with defaults."""

import inspect
from typing import Any

from redrive.store import codec


class Parameters:
    def __init__(self, fn: Any) -> None:
        try:
            self._signature = inspect.signature(fn)
        except ValueError:
            self._signature = inspect.Signature()
        each = self._signature.parameters.values()
        self._defaults = {one.name: one.default for one in each}
        self._required = {one.name for one in each if one.default is one.empty}
        self._is_simple = all(one.kind is one.POSITIONAL_OR_KEYWORD for one in each)
        self._owner = next((name for name in list(self._defaults)[:1] if name in ("self", "cls")), None)

    def given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._defaults, args), **kwargs)  # noqa: B905

    def logged(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = self.given(args, kwargs)
        named = self._defaults | given
        fits = len(given) == len(args) + len(kwargs) and len(named) == len(self._defaults)
        # `bind` takes as long as the rest of a call, so it is kept for what needs it.
        if not (self._is_simple and fits and given.keys() >= self._required):
            try:
                bound = self._signature.bind(*args, **kwargs)
            except TypeError:
                # The body will say what is wrong, or is wrapped in something that supplies the rest.
                return {"args": args, "kwargs": kwargs}
            bound.apply_defaults()
            named = dict(bound.arguments)
        # The body may change its own object, and on replay it does not run.
        if self._owner:
            named[self._owner] = codec.as_owner(named[self._owner])
        return named
