"""Finds the variables that a project may have read as it was imported, before any hook could see that."""

import ast
import re
from collections.abc import Collection, Mapping

from redrive.engine.variables import syntax
from redrive.engine.variables.syntax import Function, Module, Unknown, is_load

# Parsing more would hold up the run.
_MOST_FILES = 30


def read_at_import(names: Collection[str], sources: Mapping[str, str]) -> set[str]:
    """Those of `names` that are quoted in code which importing `sources` may run."""
    project = _Project(sources)
    return {name for name in names if project.may_read(name)}


class _Project:
    """The project's sources, each parsed only if it has a name that is sought."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._parsed: dict[str, Module] = {}

    def may_read(self, name: str) -> bool:
        try:
            return any(
                self._may_run(module, node, set())
                for module in self._with(rf"""["']{name}["']""")
                for node in ast.walk(module.tree)
                if isinstance(node, ast.Constant) and node.value in (name, name.encode())
            )
        except (Unknown, RecursionError):
            return True

    def _with(self, pattern: str) -> list[Module]:
        files = [file for file, text in self._sources.items() if re.search(pattern, text)]
        if len(self._parsed.keys() | files) > _MOST_FILES:
            raise Unknown
        self._parsed |= {file: syntax.parse(file, self._sources[file]) for file in files}
        return [self._parsed[file] for file in files]

    def _may_run(self, module: Module, node: ast.AST, seen: set[str]) -> bool:
        for outer in module.ancestors(node):
            if isinstance(outer, Function) and node in outer.body:
                return self._may_be_called(module, outer, seen)
            node = outer
        return True

    def _may_be_called(self, module: Module, function: Function, seen: set[str]) -> bool:
        owner = module.parents[function]
        decorators = [module.dotted(getattr(each, "func", each)) for each in function.decorator_list]
        if not isinstance(owner, ast.ClassDef) and not all(
            each.startswith("redrive.") for each in decorators
        ):
            return True
        # A base class or Python itself may call a method.
        if (name := owner.name if isinstance(owner, ast.ClassDef) else function.name) in seen:
            return False
        seen.add(name)
        return any(
            self._may_run(at, node, seen) if is_load(node) else bool(getattr(node, "asname", None))
            for at in self._with(rf"\b{name}\b")
            for node in at.mentions[name]
            if not _is_given_to_redrive(at, node)
        )


def _is_given_to_redrive(module: Module, node: ast.AST) -> bool:
    """Whether it is passed to redrive as the agent, whose reads are logged."""
    call = module.parents[node]
    return (
        isinstance(call, ast.Call)
        and node in call.args[:1]
        and module.dotted(call.func).startswith("redrive.")
    )
