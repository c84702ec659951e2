"""Parsed source files, and where in them a name is used."""

import ast
import collections
import functools
import os
import warnings
from collections.abc import Iterator

from redrive.scheduler.origins import is_users_source, loaded_files

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor
_MOST_ENTRIES = 5000


class Unknown(Exception):
    """The answer cannot be told from the source."""


class Module:
    """A parsed source file, indexed by parent node and by name."""

    def __init__(self, file: str, text: str) -> None:
        self.file, self.tree = file, ast.parse(text)
        self.parents: dict[ast.AST, ast.AST] = {}
        # By name: variables, attributes, parameters, definitions and imports.
        self.mentions: dict[str, list[ast.AST]] = collections.defaultdict(list)
        # The dotted name that each imported name stands for.
        self.imports: dict[str, str] = {}
        for node in ast.walk(self.tree):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if name := name_of(node):
                self.mentions[name].append(node)
            if isinstance(node, ast.Import):
                self.imports |= {each.asname: each.name for each in node.names if each.asname}
                self.imports |= {(top := each.name.partition(".")[0]): top for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                self.imports |= {
                    each.asname or each.name: f"{node.module}.{each.name}" for each in node.names
                }

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.tree:
            yield (node := self.parents[node])

    def is_in(self, node: ast.AST, outer: ast.AST) -> bool:
        return node is outer or outer in self.ancestors(node)

    def function_of(self, node: ast.AST) -> ast.AST:
        """The nearest function around `node`, or else the module."""
        around = (each for each in self.ancestors(node) if isinstance(each, Function | ast.Lambda))
        return next(around, self.tree)

    def scope_of(self, node: ast.AST, name: str) -> ast.AST:
        """The comprehension, function or module whose variable `name` is, as seen from `node`."""
        for outer in self.ancestors(node):
            if isinstance(outer, Comprehension):
                targets = (part for each in outer.generators for part in ast.walk(each.target))
                if name in map(name_of, targets) and not self.is_in(node, outer.generators[0].iter):
                    return outer
            elif isinstance(outer, Function | ast.Lambda) and name in _locals(self, outer):
                return outer
        return self.tree

    def variable(self, node: ast.AST, name: str) -> list[ast.AST]:
        """Each mention in this file of the variable that `name` is at `node`."""
        scope = self.scope_of(node, name)
        found = (each for each in self.mentions[name] if isinstance(each, ast.Name | ast.arg))
        return [each for each in found if self.scope_of(each, name) is scope]

    def dotted(self, node: ast.AST) -> str:
        """The full name of `node`, such as `subprocess.run`, however that was imported."""
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value)}.{node.attr}"
        return self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else "?"


def name_of(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.arg(name) | ast.alias(name):
            return name
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
    return None


def is_load(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


@functools.lru_cache(256)
def _locals(module: Module, function: ast.AST) -> set[str | None]:
    own = [each for each in ast.walk(function) if each is not function]
    own = [each for each in own if isinstance(each, ast.Name | ast.arg | ast.Global | ast.Nonlocal)]
    own = [each for each in own if not is_load(each) and module.function_of(each) is function]
    declared = {name for each in own for name in getattr(each, "names", ())}
    in_comprehensions = {
        part
        for each in ast.walk(function)
        if isinstance(each, ast.comprehension)
        for part in ast.walk(each.target)
    }
    return {name_of(each) for each in own if each not in in_comprehensions} - declared


@functools.lru_cache(64)
def parse(file: str, text: str) -> Module:
    try:
        if "\\" not in text:
            return Module(file, text)
        # Python has already warned of any bad escape.
        with warnings.catch_warnings(action="ignore"):
            return Module(file, text)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise Unknown from error


def files_around(file: str) -> list[str]:
    """The project's other files that may use what `file` defines, including those not yet imported."""
    if not is_users_source(file):
        raise Unknown
    top = os.path.dirname(os.path.abspath(file))
    while os.path.exists(os.path.join(top, "__init__.py")) and top != os.path.dirname(top):
        top = os.path.dirname(top)
    top = os.getcwd() if top.startswith(os.path.join(os.getcwd(), "")) else top
    found, entries = list(loaded_files().values()), 0
    for folder, folders, files in os.walk(top):
        if (entries := entries + len(files)) > _MOST_ENTRIES:
            raise Unknown
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [name for name in folders if name.isidentifier() and name != "node_modules"]
        if is_environment:
            folders.clear()
        found += [os.path.join(folder, name) for name in files if name.endswith(".py")]
    others = set(map(os.path.abspath, found)) - {os.path.abspath(file)}
    return sorted(filter(is_users_source, others))
