"""Finds which values in a copy of the environment the program may look at, by data-flow analysis.

`dict(os.environ)` must be a real `dict` of real `str`, and those tell nobody of their use. So the copy is
followed through the source instead: through variables, attributes of plain classes, arguments and returns, to
each lookup and each filter on the names. Of `in`, only whether the variable is set is logged. Whatever cannot
be accounted for counts as a use of every value: the log then has more than it needs, and never less.
"""

import ast
import functools
import itertools
import linecache
import os
import re
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from redrive.engine.variables import syntax
from redrive.engine.variables.conditions import Condition, Evaluator
from redrive.engine.variables.syntax import Comprehension, Function, Loop, Module, Unknown, is_load, name_of
from redrive.scheduler.modules import installed_file, source_text
from redrive.scheduler.origins import is_users_source

# What holds of the names that are left in a copy.
Filter = frozenset[Condition]
Step = Callable[[Module, ast.AST, Filter], None]

_COPYING = re.compile(
    r"dict|(collections\.)?(OrderedDict|ChainMap)|copy\.(deep)?copy|types\.MappingProxyType"
)
_OF_NAMES_ALONE = ("len", "list", "tuple", "set", "frozenset", "sorted", "bool", "isinstance", "type")
_LOOKUPS = ("get", "pop", "setdefault")
# These hand their `env` to a child process, or to an MCP server.
_STARTING = re.compile(r"subprocess\.\w+|asyncio\..*create_subprocess_\w+|(trio|anyio)\..*(run|open)_process")
_OF_MCP = re.compile(r".*(Stdio|MCP)\w*")
_FORWARDING = ("asyncio.to_thread", "functools.partial")
_TRANSPARENT_DECORATORS = re.compile(r"staticmethod|classmethod|functools\.(lru_)?cache")
_PROPERTIES = re.compile(r"property|functools\.cached_property")
_REFLECTION = ("locals", "globals", "vars", "eval", "exec", "__dict__")
_ANY = "(?s:.*)"
# The agent waits meanwhile.
_MOST_STEPS, _MOST_FILES = 2000, 40


class _TooFar(Exception):
    """Ends the whole search, which has grown too large. `Unknown` ends only one branch."""


def used(frame: FrameType, origin: re.Pattern[str], names: Iterable[Any]) -> list[Any] | None:
    """Those of `names` that matter in the copy that `frame` is making of `origin`. None stands for all."""
    try:
        return _used(frame, origin, names)
    except Exception:
        # Whatever the source is like, the agent must go on.
        return None


def _used(frame: FrameType, origin: re.Pattern[str], names: Iterable[Any]) -> list[Any] | None:
    file = frame.f_code.co_filename
    module = syntax.parse(file, "".join(linecache.getlines(file)))
    place, uses = _uses(module, frame.f_lineno, origin, frame.f_globals.get("__name__") == "__main__")
    if (_ANY, frozenset()) in uses:
        return None
    evaluator = Evaluator(frame, module, place)
    return [
        name
        for name in names
        if any(
            re.fullmatch(pattern, os.fsdecode(name))
            and all(each.may_hold(name, evaluator) for each in conditions)
            for pattern, conditions in uses
        )
    ]


_found: dict[tuple[Module, int, re.Pattern[str]], tuple[ast.AST, set[tuple[str, Filter]]] | None] = {}


def _uses(
    module: Module, line: int, origin: re.Pattern[str], is_main: bool
) -> tuple[ast.AST, set[tuple[str, Filter]]]:
    if (key := (module, line, origin)) not in _found:
        _found[key] = None
        statements = [each for each in ast.walk(module.tree) if isinstance(each, ast.stmt)]
        on_line = [each for each in statements if each.lineno <= line <= (each.end_lineno or 0)]
        # Of an `if` or a loop, only the head. Several statements may share a line.
        parts = [part for each in on_line for part in _head(each) if _is_in_head(line, each)]
        flow = _Flow(module, is_main)
        if not (roots := list(_origins(module, parts, origin))) and parts:
            # It came by way of a variable, such as `base = env or os.environ`.
            roots = list(_origins(module, [module.function_of(parts[0])], origin))
        for root in roots:
            flow.go(flow.mapping, module, root, frozenset())
        if any(module.is_in(node, part) for _, at, node, _ in flow.seen if at is module for part in parts):
            _found[key] = parts[0], flow.uses
    if (found := _found[key]) is None:
        raise Unknown
    return found


def _head(statement: ast.stmt) -> list[ast.AST]:
    inner = ast.stmt | ast.ExceptHandler | ast.match_case
    return [each for each in ast.iter_child_nodes(statement) if not isinstance(each, inner)]


def _is_in_head(line: int, statement: ast.stmt) -> bool:
    lines = [getattr(node, "end_lineno", 0) for each in _head(statement) for node in ast.walk(each)]
    return line <= max(statement.lineno, *lines)


def _origins(module: Module, parts: list[ast.AST], origin: re.Pattern[str]) -> Iterator[ast.AST]:
    """The expressions that give all of `origin`. A lookup of one variable is logged as it happens."""
    for node in (node for part in parts for node in ast.walk(part)):
        if is_load(node) and origin.fullmatch(module.dotted(node)):
            match parent := module.parents[node]:
                case ast.Call(function) if function is node:
                    yield parent
                case ast.Subscript():
                    pass
                case _ if not (isinstance(parent, ast.Attribute) and parent.attr in _LOOKUPS):
                    yield node


class _Flow:
    """One search for the uses of a copy.

    Each `Step` is given an expression whose value is the copy, or its items, and looks at what takes it.
    """

    def __init__(self, module: Module, is_main: bool) -> None:
        # A pattern for the names, and what else holds of them.
        self.uses: set[tuple[str, Filter]] = set()
        self.seen: set[tuple[Step, Module, ast.AST, Filter]] = set()
        self._home, self._is_main = module, is_main
        self._steps, self._parsed = itertools.count(), set[str]()
        # The variables whose strings are being looked for.
        self._open: set[ast.AST] = set()

    @functools.cached_property
    def _others(self) -> dict[str, str]:
        return {file: source_text(file) or "" for file in syntax.files_around(self._home.file)}

    def _count_step(self) -> None:
        if next(self._steps) > _MOST_STEPS or len(self._parsed) > _MOST_FILES:
            raise _TooFar

    def go(self, step: Step, module: Module, node: ast.AST, kept: Filter) -> None:
        if (key := (step, module, node, kept)) not in self.seen:
            self.seen.add(key)
            self._count_step()
            try:
                step(module, node, kept)
            except Unknown:
                self.uses.add((_ANY, kept))

    def mapping(self, module: Module, node: ast.AST, kept: Filter) -> None:
        parent = module.parents[node]
        match parent:
            case ast.Dict(keys, values) if node in values and keys[values.index(node)] is None:
                self.go(self.mapping, module, parent, kept)
            case ast.Dict(keys, values) if node in values and _is_env(keys[values.index(node)]):
                self.go(self._options, module, parent, kept)
            case ast.BinOp(op=ast.BitOr()):
                self.go(self.mapping, module, parent, kept)
            case ast.AugAssign(target, ast.BitOr()):
                self._stored(self.mapping, module, target, kept)
            case ast.For(iter=names) | ast.comprehension(iter=names) if names is node:
                pass
            case ast.Compare(_, [ast.In() | ast.NotIn()], [whole]) if whole is node:
                pass
            case ast.Subscript(whole, key) if whole is node:
                if is_load(parent) or isinstance(module.parents[parent], ast.AugAssign):
                    self.uses.add((self._strings(module, key), kept))
            case ast.Attribute(attr=method) if isinstance(call := module.parents[parent], ast.Call):
                self._method(module, method if call.func is parent else "", call, kept)
            case ast.keyword(None) if module.dotted(_callee(module, parent)) == "dict":
                self.go(self.mapping, module, module.parents[parent], kept)
            case ast.keyword("env") if module.dotted(_callee(module, parent)) == "dict":
                self.go(self._options, module, module.parents[parent], kept)
            case ast.keyword("env") if _starts_child(module, parent):
                pass
            case ast.Call(ast.Attribute(owner, "update"), [_]):
                self._stored(self.mapping, module, owner, kept, is_filled=True)
            case ast.Call(function) if _COPYING.fullmatch(module.dotted(function)):
                self.go(self.mapping, module, parent, kept)
            case ast.Call(function, [first, *_]) if (
                first is node and module.dotted(function) in _OF_NAMES_ALONE
            ):
                pass
            case _:
                self._passed_on(self.mapping, module, node, kept)

    def _method(self, module: Module, method: str, call: ast.Call, kept: Filter) -> None:
        if method in _LOOKUPS and call.args:
            if not isinstance(module.parents[call], ast.Expr):
                self.uses.add((self._strings(module, call.args[0]), kept))
        elif method in ("copy", "items"):
            self.go(self.mapping if method == "copy" else self._items, module, call, kept)
        elif method not in ("keys", "update", "clear"):
            raise Unknown

    def _options(self, module: Module, node: ast.AST, kept: Filter) -> None:
        """Follows a dict that has the copy under "env", or a dict of those."""
        match parent := module.parents[node]:
            case ast.Dict():
                self.go(self._options, module, parent, kept)
            case ast.keyword() | ast.Call() if _starts_child(module, parent):
                pass
            case ast.Subscript(ctx=ast.Store()):
                pass
            case _:
                self._passed_on(self._options, module, node, kept)

    def _items(self, module: Module, node: ast.AST, kept: Filter) -> None:
        match parent := module.parents[node]:
            case ast.Call(ast.Name("sorted" | "list" | "tuple"), [_], []):
                self.go(self._items, module, parent, kept)
            case ast.Call(ast.Name("dict"), [_]):
                self.go(self.mapping, module, parent, kept)
            case ast.Call(ast.Attribute(owner, "update"), [_]):
                self._stored(self.mapping, module, owner, kept, is_filled=True)
            case ast.For(ast.Tuple([ast.Name(key), ast.Name() as value]), items) | ast.comprehension(
                ast.Tuple([ast.Name(key), ast.Name() as value]), items
            ) if items is node:
                loop = parent if isinstance(parent, ast.For) else module.parents[parent]
                self._loop(module, loop, key, value, kept)
            case _:
                self._passed_on(self._items, module, node, kept)

    def _loop(self, module: Module, loop: ast.AST, key: str, value: ast.Name, kept: Filter) -> None:
        stores = [each for each in module.variable(value, key) if not is_load(each)]
        is_key_fixed = sum(module.is_in(each, loop) for each in stores) == 1
        for node in self._loads(module, value):
            if not (is_key_fixed and module.is_in(node, loop)):
                if module.is_in(node, loop) or not _is_rebound(module, node, value.id):
                    raise Unknown
                continue
            left = kept | {Condition(module, test, key, so) for test, so in _tests(module, node, loop)}
            match parent := module.parents[node]:
                case ast.DictComp(ast.Name(name)) if name == key:
                    self.go(self.mapping, module, parent, left)
                case ast.Assign([ast.Subscript(owner, ast.Name(name))]) if name == key:
                    self._stored(self.mapping, module, owner, left, is_filled=True)
                case ast.Tuple([ast.Name(name), _]) if name == key and getattr(loop, "elt", None) is parent:
                    self.go(self._items, module, loop, left)
                case _ if not _is_only_tested(module, node):
                    self.uses.add((_ANY, left))

    def _passed_on(self, step: Step, module: Module, node: ast.AST, kept: Filter) -> None:
        """Follows the ways in which any object gets from one place to another."""
        match parent := module.parents[node]:
            case _ if isinstance(parent, ast.Expr) or _is_only_tested(module, node):
                pass
            case ast.BoolOp() | ast.IfExp() | ast.Await():
                self.go(step, module, parent, kept)
            case ast.Assign(targets):
                for target in targets:
                    self._stored(step, module, target, kept)
            case ast.AnnAssign(target) | ast.NamedExpr(target):
                self._stored(step, module, target, kept)
                if isinstance(parent, ast.NamedExpr):
                    self.go(step, module, parent, kept)
            case ast.Return() if isinstance(function := module.function_of(parent), Function):
                for at, call in self._calls(module, function):
                    self.go(step, at, call, kept)
            case ast.Call() | ast.keyword():
                for at, parameter in self._parameters(module, node):
                    for each in self._loads(at, parameter):
                        self.go(step, at, each, kept)
            case _:
                raise Unknown

    def _stored(
        self, step: Step, module: Module, target: ast.AST, kept: Filter, *, is_filled: bool = False
    ) -> None:
        """Follows an assignment. With `is_filled` it goes into an existing object, which others may hold."""
        if module.dotted(target) == "os.environ":
            return
        if is_filled and not self._is_fresh(module, target):
            raise Unknown
        match target:
            case ast.Subscript(owner, key) if _is_env(key) and step == self.mapping:
                self._stored(self._options, module, owner, kept, is_filled=True)
            case ast.Name(name) if not isinstance(module.parents.get(module.parents[target]), ast.ClassDef):
                for each in self._loads(module, target):
                    self.go(step, module, each, kept)
                if module.scope_of(target, name) is module.tree:
                    for at, each in self._imports_of(module, name):
                        self.go(step, at, each, kept)
            case ast.Attribute(ast.Name("self"), name) if _is_in_plain_class(module, target):
                for at, each in self._mentions(name):
                    if isinstance(each, ast.Attribute) and is_load(each):
                        self.go(step, at, each, kept)
            case _:
                raise Unknown

    def _is_fresh(self, module: Module, target: ast.AST) -> bool:
        """Whether each thing that it is bound to is a new dict."""
        name = name_of(target) or ""
        mentions = module.variable(target, name) if isinstance(target, ast.Name) else module.mentions[name]
        stores = [module.parents[each] for each in mentions if not is_load(each)]
        for store in stores:
            match store:
                case ast.Assign([_], value) | ast.AnnAssign(value=value):
                    called = (
                        module.dotted(value.func).rpartition(".")[2] if isinstance(value, ast.Call) else ""
                    )
                    is_new = isinstance(value, ast.Dict | ast.DictComp | ast.BinOp)
                    if not is_new and called not in ("dict", "copy", "dotenv_values"):
                        return False
                case _ if not isinstance(store, ast.AugAssign):
                    return False
        return bool(stores)

    def _loads(self, module: Module, variable: ast.AST) -> list[ast.AST]:
        scope = module.scope_of(variable, name := name_of(variable) or "")
        if any(module.is_in(each, scope) for word in _REFLECTION for each in module.mentions[word]):
            raise Unknown
        return [each for each in module.variable(variable, name) if is_load(each)]

    def _mentions(self, name: str) -> Iterator[tuple[Module, ast.AST]]:
        """Each mention of `name` in the whole project."""
        yield from ((self._home, each) for each in self._home.mentions[name])
        for file, text in self._others.items():
            if name in text and re.search(rf"\b{name}\b", text):
                self._parsed.add(file)
                self._count_step()
                module = syntax.parse(file, text)
                yield from ((module, each) for each in module.mentions[name])

    def _imports_of(self, module: Module, name: str) -> Iterator[tuple[Module, ast.AST]]:
        """Where other files use a global variable."""
        if module is self._home and self._is_main:
            return
        modules = set(map(_stem, [self._home.file, *self._others]))
        for at, node in self._mentions(name):
            match node:
                case ast.alias(asname=str()):
                    raise Unknown
                case ast.Attribute(owner) if is_load(node) and at.dotted(owner).split(".")[-1] in modules:
                    yield at, node
                case ast.Name() if at is not module and is_load(node) and at.scope_of(node, name) is at.tree:
                    if name in at.imports or "*" in at.imports:
                        yield at, node

    def _calls(self, module: Module, function: Function) -> list[tuple[Module, ast.AST]]:
        decorators = [module.dotted(getattr(each, "func", each)) for each in function.decorator_list]
        is_property = any(map(_PROPERTIES.fullmatch, decorators))
        if not (is_property or all(map(_TRANSPARENT_DECORATORS.fullmatch, decorators))):
            raise Unknown
        found: list[tuple[Module, ast.AST]]
        if isinstance(module.parents[function], ast.ClassDef):
            if not _is_in_plain_class(module, function):
                raise Unknown
            found = [
                (at, each) for at, each in self._mentions(function.name) if isinstance(each, ast.Attribute)
            ]
        else:
            names = (each for each in module.mentions[function.name] if isinstance(each, ast.Name))
            own = [(module, each) for each in names if is_load(each)]
            found = [*own, *self._imports_of(module, function.name)]
        if not found or not (
            is_property or all(getattr(at.parents[each], "func", 0) is each for at, each in found)
        ):
            raise Unknown
        return [(at, each if is_property else at.parents[each]) for at, each in found]

    def _parameters(self, module: Module, argument: ast.AST) -> list[tuple[Module, ast.AST]]:
        """The parameters that receive `argument`, in the project's own functions."""
        callee = _callee(module, module.parents[argument])
        name = module.dotted(callee).rpartition(".")[2]
        everywhere = [(module, each) for each in module.mentions[name]]
        if _imported(module, callee):
            stems = module.dotted(callee).split(".")[:-1]
            everywhere = [(at, each) for at, each in self._mentions(name) if _stem(at.file) in stems]
        elif isinstance(callee, ast.Attribute) and name_of(callee.value) != "self":
            raise Unknown
        functions = [(at, each) for at, each in everywhere if isinstance(each, Function)]
        if not functions or any(each.decorator_list for _, each in functions):
            raise Unknown
        call = module.parents[callee]
        assert isinstance(call, ast.Call)
        found = [(at, p) for at, f in functions for p, given in _bound(at, f, call) if given is argument]
        if len(found) < len(functions):
            raise Unknown
        return found

    def _strings(self, module: Module, node: ast.AST) -> str:
        """A pattern for what a key may be."""
        self._count_step()
        match node:
            case ast.Constant(str(text)):
                return re.escape(text)
            case ast.JoinedStr(parts):
                return "".join(self._strings(module, each) for each in parts)
            case ast.BinOp(left, ast.Add(), right):
                return self._strings(module, left) + self._strings(module, right)
            case ast.Name(name) if node not in self._open:
                self._open.add(node)
                try:
                    stores = [each for each in module.variable(node, name) if not is_load(each)]
                    values = [value for each in stores for value in self._assigned(module, each)]
                    patterns = {self._strings(at, each) for at, each in values}
                except Unknown:
                    return _ANY
                finally:
                    self._open.remove(node)
                return _ANY if not patterns or _ANY in patterns else f"(?:{'|'.join(patterns)})"
        return _ANY

    def _assigned(self, module: Module, store: ast.AST) -> list[tuple[Module, ast.AST]]:
        match module.parents[store]:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return [(module, value)]
            case (
                ast.For(iter=ast.Tuple(parts) | ast.List(parts))
                | ast.comprehension(iter=ast.Tuple(parts) | ast.List(parts))
            ):
                return [(module, each) for each in parts]
            case ast.arguments() if isinstance(function := module.function_of(store), Function):
                calls = self._calls(module, function)
                given = [(at, dict(_bound(module, function, call)).get(store)) for at, call in calls]
                if all(each for _, each in given):
                    return [(at, each) for at, each in given if each]
        raise Unknown


def _bound(module: Module, function: Function, call: ast.AST) -> Iterator[tuple[ast.AST, ast.expr]]:
    """Each parameter that `call` is sure to give, with the argument."""
    if not isinstance(call, ast.Call) or any(isinstance(each, ast.Starred) for each in call.args):
        raise Unknown
    is_method = isinstance(module.parents[function], ast.ClassDef)
    is_bound = is_method and "staticmethod" not in map(name_of, function.decorator_list)
    positional = [*function.args.posonlyargs, *function.args.args][is_bound:]
    yield from zip(positional, call.args, strict=False)
    by_name = {each.arg: each for each in (*positional, *function.args.kwonlyargs)}
    yield from ((by_name[each.arg], each.value) for each in call.keywords if each.arg in by_name)


def _tests(module: Module, node: ast.AST, loop: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """How the tests between the head of `loop` and `node` came out."""
    while node is not loop:
        parent = module.parents[node]
        match parent:
            case ast.If(test, body) if node is not test:
                yield test, node in body
            case ast.IfExp(test, body) if node is not test:
                yield test, node is body
            case ast.BoolOp(op, parts) if node in parts:
                yield from ((each, isinstance(op, ast.And)) for each in parts[: parts.index(node)])
            case ast.comprehension(ifs=tests) if node in tests:
                yield from ((each, True) for each in tests[: tests.index(node)])
            case ast.Lambda() | ast.FunctionDef() | ast.AsyncFunctionDef():
                raise Unknown
        if isinstance(parent, Comprehension) and not isinstance(node, ast.comprehension):
            yield from ((test, True) for each in parent.generators for test in each.ifs)
        if isinstance(block := getattr(parent, "body", None), list) and node in block:
            for earlier in block[: block.index(node)]:
                match earlier:
                    case ast.If(test, [*_, ast.Continue()]):
                        yield test, False
        node = parent


def _is_only_tested(module: Module, node: ast.AST) -> bool:
    """Whether it is only tested for being empty or None. Such values are always kept."""
    match parent := module.parents[node]:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is node
        case ast.comprehension(ifs=tests):
            return node in tests
        case ast.UnaryOp(ast.Not()) | ast.Compare(_, [ast.Is() | ast.IsNot()]):
            return True
    return isinstance(parent, ast.BoolOp) and _is_only_tested(module, parent)


def _is_rebound(module: Module, node: ast.AST, name: str) -> bool:
    """Whether it is in the body of another loop that has a variable of that name."""
    loops = (each for each in module.ancestors(node) if isinstance(each, Loop))
    return any(
        name in map(name_of, ast.walk(each.target)) and not module.is_in(node, each.iter) for each in loops
    )


def _is_in_plain_class(module: Module, node: ast.AST) -> bool:
    """Whether it is in a class whose attributes no library goes through, unlike a dataclass or a model."""
    cls = next((each for each in module.ancestors(node) if isinstance(each, ast.ClassDef)), None)
    is_reflected = any(module.mentions[word] for word in (*_REFLECTION, "getattr"))
    return cls is not None and not is_reflected and _is_plain(module, cls)


def _is_plain(module: Module, cls: ast.ClassDef) -> bool:
    bases = {module.dotted(each) for each in cls.bases} - {"object", "abc.ABC"}
    found = [each for name in bases for each in module.mentions[name] if isinstance(each, ast.ClassDef)]
    return (
        not cls.decorator_list and len(found) == len(bases) and all(_is_plain(module, each) for each in found)
    )


def _callee(module: Module, holder: ast.AST) -> ast.AST:
    call = module.parents[holder] if isinstance(holder, ast.keyword) else holder
    if not isinstance(call, ast.Call):
        raise Unknown
    return call.func


def _starts_child(module: Module, holder: ast.AST) -> bool:
    callee = _callee(module, holder)
    if _imported(module, callee) in _FORWARDING:
        callee = next(iter(getattr(module.parents[callee], "args", ())), callee)
    if _OF_MCP.fullmatch(name := _imported(module, callee)):
        return (file := installed_file(name)) is not None and not is_users_source(file)
    return bool(_STARTING.fullmatch(name))


def _imported(module: Module, node: ast.AST) -> str:
    """Its dotted name, or nothing if it is no imported thing."""
    first = node
    while isinstance(first, ast.Attribute):
        first = first.value
    return module.dotted(node) if name_of(first) in module.imports else ""


def _stem(file: str) -> str:
    return file.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]


def _is_env(key: ast.AST | None) -> bool:
    return isinstance(key, ast.Constant) and key.value == "env"
