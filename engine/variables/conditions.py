"""Evaluates a test of a variable's name, such as `name.startswith(PREFIX)`, and runs no agent code."""

import ast
import inspect
import operator
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import attrs

from redrive.engine.variables.syntax import Module, Unknown, is_load

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Add: operator.add,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (any, all, tuple, set, frozenset)},
    **{f"re.{name}": getattr(re, name) for name in ("match", "search", "fullmatch")},
}
_CHANGING = ("add", "append", "extend", "insert", "update", "remove", "discard", "pop", "clear")


@attrs.frozen
class Condition:
    """The fact that `test` came out as `outcome`, where the variable `key` holds a name."""

    module: Module
    test: ast.expr
    key: str
    outcome: bool

    def may_hold(self, name: str, evaluator: "Evaluator") -> bool:
        return self._truth(self.test, name, evaluator) in (self.outcome, None)

    def _truth(self, test: ast.expr, name: str, evaluator: "Evaluator") -> bool | None:
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return None if (truth := self._truth(inner, name, evaluator)) is None else not truth
            case ast.BoolOp(op, parts):
                truths, deciding = (
                    {self._truth(each, name, evaluator) for each in parts},
                    isinstance(op, ast.Or),
                )
                return deciding if deciding in truths else None if None in truths else not deciding
        try:
            return bool(evaluator.value(self.module, test, {self.key: name}))
        except (Unknown, TypeError, ValueError, LookupError, AttributeError, re.error):
            return None


class Evaluator:
    """Evaluates simple expressions in the frame that is making a copy of the environment."""

    def __init__(self, frame: FrameType, module: Module, place: ast.AST) -> None:
        self._frame, self._module, self._place = frame, module, place
        self._known: dict[ast.AST, Any] = {}

    def value(self, module: Module, node: ast.AST, given: dict[str, Any]) -> Any:
        def of(part: ast.AST | None, **more: Any) -> Any:
            return part and self.value(module, part, given | more)

        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in given:
                return given[name]
            case ast.Name() | ast.Attribute():
                if node not in self._known:
                    self._known[node] = _plain(self._held(module, node))
                return self._known[node]
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return tuple(map(of, parts))
            case ast.JoinedStr(parts):
                return "".join(map(of, parts))
            case ast.FormattedValue(part, -1, None):
                return format(of(part))
            case ast.Compare(left, [op], [right]) | ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](of(left), of(right))
            case ast.UnaryOp(ast.USub(), part):
                return -of(part)
            case ast.Slice(lower, upper, step):
                return slice(of(lower), of(upper), of(step))
            case ast.Subscript(whole, index):
                return of(whole)[of(index)]
            case ast.GeneratorExp(part, [ast.comprehension(ast.Name(name), items, [])]):
                return [of(part, **{name: each}) for each in of(items)]
            case ast.Call(function, args, []) if module.dotted(function) in _FUNCTIONS:
                return _FUNCTIONS[module.dotted(function)](*map(of, args))
            case ast.Call(ast.Attribute(owner, method), args, []) if type(it := of(owner)) in (
                str,
                bytes,
                re.Pattern,
            ):
                return getattr(it, method)(*map(of, args))
        raise Unknown

    def _held(self, module: Module, node: ast.AST) -> Any:
        """What a variable or attribute holds now, provided that it will hold the same at the test."""
        if isinstance(node, ast.Attribute):
            self._check_settled(module, [each for each in module.mentions[node.attr] if not is_load(each)])
            return inspect.getattr_static(self._held(module, node.value), node.attr)
        if not isinstance(node, ast.Name):
            raise Unknown
        mentions = module.variable(node, node.id)
        parents = [module.parents[each] for each in mentions]
        if any(isinstance(each, ast.Attribute) and each.attr in _CHANGING for each in parents):
            raise Unknown
        match [module.parents[each] for each in mentions if not is_load(each)]:
            case [ast.Assign([ast.Name()], ast.Constant() | ast.Tuple() | ast.Set() | ast.List() as value)]:
                return self.value(module, value, {})
        scope = module.scope_of(node, node.id)
        if module is not self._module or not module.is_in(self._place, scope):
            raise Unknown
        self._check_settled(module, [each for each in mentions if not is_load(each)], scope)
        return self._frame.f_globals[node.id] if scope is module.tree else _local(self._frame, node.id)

    def _check_settled(self, module: Module, stores: list[ast.AST], scope: ast.AST | None = None) -> None:
        """Checks that each store is earlier in the variable's own scope, or else in `__init__`."""
        for store in (each for each in stores if not isinstance(each, ast.arg)):
            function = module.function_of(store)
            is_earlier = getattr(store, "lineno", 0) < self._frame.f_lineno
            if scope is None and not isinstance(store, ast.Attribute):
                continue
            if not (function is scope and is_earlier) and getattr(function, "name", "") != "__init__":
                raise Unknown


def _local(frame: FrameType, name: str) -> Any:
    variables = frame.f_locals
    try:
        return variables[name]
    finally:
        # Until 3.13 this is a copy that the frame holds on to, which would keep the agent's objects alive.
        if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED and not frame.f_trace:
            variables.clear()


def _plain(value: Any) -> Any:
    """Lets through only values whose methods are Python's own."""
    parts = value if type(value) in (tuple, list, set, frozenset) else [value]
    if not all(type(each) in (str, bytes, int, re.Pattern) for each in parts):
        raise Unknown
    return value
