"""Tells from a function's bytecode whether it may change an object, or compares objects by identity."""

import builtins
import dis
import functools
import itertools
import types

_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "popleft"}
    | {"remove", "reverse", "setdefault", "sort", "update"}
    | {"heappop", "heappush", "insort", "setattr", "shuffle"}
)
_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF")


def nested_code(code: types.CodeType) -> list[types.CodeType]:
    """`code`, and the code of the functions and comprehensions inside it."""
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, types.CodeType)]
    return codes


@functools.cache
def names_if_it_stores(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]] | None:
    """The globals that it names, and the variables that it binds anew. None if it changes nothing."""
    steps = [step for each in nested_code(code) for step in dis.get_instructions(each)]
    if not any(
        step.opname in _STORES or step.argrepr in ("+=", "|=") or str(step.argval) in _MUTATORS
        for step in steps
    ):
        return None
    named = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")}
    return frozenset(named), frozenset(s.argval for s in steps if s.opname in ("STORE_GLOBAL", "STORE_DEREF"))


@functools.cache
def compares_identities(code: types.CodeType) -> bool:
    """Whether it uses `is` on something other than a constant, a built-in or a member of an enum."""
    return any(
        step.opname == "IS_OP"
        and not (
            "CONST" in operand.opname
            or (operand.opname in ("LOAD_GLOBAL", "LOAD_NAME") and operand.argval in vars(builtins))
            or (operand.opname == "LOAD_ATTR" and operand.argval.isupper())
        )
        for operand, step in itertools.pairwise(dis.get_instructions(code))
    )
