"""Changes what a function does in place, so that every reference to it follows, in whatever table."""

import functools
import inspect
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

_TARGET = "the target"
# By the flag of each kind of function, since callers ask for its kind: how it begins, and how it goes on.
_KINDS = {
    inspect.CO_COROUTINE: ("async def", ["return await _made"]),
    inspect.CO_GENERATOR: ("def", ["return (yield from _made)"]),
    inspect.CO_ASYNC_GENERATOR: (
        "async def",
        ["try:", " async for _item in _made: yield _item", "finally: await _made.aclose()"],
    ),
    0: ("def", ["return _made"]),
}


def redirect(fn: FunctionType, wrap: Callable[[FunctionType], Any]) -> None:
    """From now on `fn` calls `wrap(original)`, where `original` is what `fn` was."""
    original = FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    original.__kwdefaults__ = fn.__kwdefaults__
    functools.update_wrapper(original, fn)
    del vars(original)["__wrapped__"]
    code, target = _calling(fn.__code__, fn.__closure__ or ()), wrap(original)
    fn.__code__ = code.replace(
        co_consts=tuple(target if each == _TARGET else each for each in code.co_consts)
    )
    vars(fn)["__wrapped__"] = original


def _calling(like: CodeType, closure: tuple[CellType, ...]) -> CodeType:
    """A function's code must use as many cells as it has."""
    start, rest = next(kind for flag, kind in _KINDS.items() if like.co_flags & flag == flag)
    cells = "".join(f"_cell{number}, " for number in range(len(closure)))
    body = [f"if False: [{cells}]", f"_target = {_TARGET!r}", "_made = _target(*args, **kwargs)", *rest]
    lines = [
        f"def outer({cells}):",
        f" {start} redirected(*args, **kwargs):",
        *(f"  {each}" for each in body),
    ]
    code = compile("\n".join(lines), "<frozen redrive>", "exec")
    for _ in ("outer", "redirected"):
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
    return code
