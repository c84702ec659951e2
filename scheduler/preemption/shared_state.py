"""Finds, in a library's source, the lines at which two threads could get in each other's way.

They are those that use *shared state*: a field of `self` that some method changes after construction, or a
global or enclosing variable that some function changes. The rest only read settings or work on locals.
"""

import ast
import functools
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from redrive.scheduler.modules import source_text

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# Until one of these has returned, no other thread has the object.
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__setstate__", "model_post_init")
# The methods by which the standard containers change.
_MUTATORS = """
    add append appendleft clear discard extend extendleft insert move_to_end pop popitem popleft remove
    reverse rotate setdefault sort update
"""
_MUTATOR_NAMES = frozenset(_MUTATORS.split())


class Use(NamedTuple):
    """One mention of shared state, which is named `.field` for a field, and by its name for a variable."""

    state: str
    is_change: bool

    @property
    def is_field(self) -> bool:
        return self.state.startswith(".")


@functools.cache
def uses_by_line(file: str) -> Mapping[int, Set[Use]]:
    """Empty if the file's text cannot be had. Must be called as the world."""
    try:
        tree = ast.parse(source_text(file) or "")
    except (SyntaxError, ValueError, RecursionError):
        return {}
    bodies = [_Body(each) for each in _functions(tree) if each.name not in _CONSTRUCTORS]
    uses = [each for body in bodies for each in body.uses()]
    changed = {use.state for _, use in uses if use.is_change}
    lines: dict[int, set[Use]] = {}
    for line, use in uses:
        if use.state in changed:
            lines.setdefault(line, set()).add(use)
    return lines


def _functions(node: ast.AST) -> Iterator[_Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function):
            yield child
        if not isinstance(child, ast.expr):
            yield from _functions(child)


def _own_nodes(function: _Function) -> list[ast.AST]:
    """Those of its body, but for what is inside the functions that it defines."""
    nodes: list[ast.AST] = list(function.body)
    for node in nodes:
        if not isinstance(node, _Function):
            nodes.extend(ast.iter_child_nodes(node))
    return nodes


class _Body:
    """One function's statements, and which of its names are its own."""

    def __init__(self, function: _Function) -> None:
        nodes = self._nodes = _own_nodes(function)
        outer = {name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
        stored = {each.id for each in nodes if isinstance(each, ast.Name) and _is_written(each)}
        parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
        self._locals = (stored | parameters) - outer
        # As in `entries = self._entries`.
        self._aliases: dict[str, str] = {}
        for each in nodes:
            if isinstance(each, ast.Assign) and (state := self._within(each.value)):
                self._aliases |= {name.id: state for name in each.targets if isinstance(name, ast.Name)}

    def uses(self) -> Iterator[tuple[int, Use]]:
        """Of every field and outer variable, with the line."""
        for node in self._nodes:
            if isinstance(node, ast.expr):
                if state := self._state(node):
                    yield node.lineno, Use(state, is_change=False)
                if state := self._changed_by(node):
                    yield node.lineno, Use(state, is_change=True)

    def _changed_by(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(id=name) if _is_written(node) and name not in self._locals:
                return name
            case ast.Attribute() | ast.Subscript() if _is_written(node):
                return self._within(node)
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATOR_NAMES:
                return self._within(target)
        return None

    def _state(self, node: ast.expr) -> str | None:
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=field):
                return f".{field}"
            case ast.Name(id=name) if name not in ("self", "cls"):
                return self._aliases.get(name) if name in self._locals else name
        return None

    def _within(self, node: ast.expr) -> str | None:
        """The state that `node` is, or is a part of: `.rows` for `self.rows[key].total`."""
        while not (state := self._state(node)) and isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return state


def _is_written(node: ast.Name | ast.Attribute | ast.Subscript) -> bool:
    return not isinstance(node.ctx, ast.Load)
