"""`--tool MODULE:NAME`: makes any function a tool, with no edit to its file."""

import ast
import contextlib
import copy
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from redrive.engine.run.calls import current_run
from redrive.engine.tools.dispatch import Around, as_call, marked_as, wrap
from redrive.engine.values.object_state import attribute_at
from redrive.scheduler.origins import loaded_files
from redrive.scheduler.task import here
from redrive.store.errors import RedriveError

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
_MODULES = "__import__('sys').modules"
# Once wrapped, a function stays so. It is a tool only in runs that name it.
_wrapped: set[str] = set()


def check(specs: Iterable[str]) -> None:
    for spec in specs:
        if not re.fullmatch(r"[\w.-]+:[\w.]+", spec):
            raise RedriveError(f"The tool {spec!r} is not MODULE:NAME, as in shop.billing:refund.")


def never_found(specs: Iterable[str]) -> list[str]:
    return [spec for spec in specs if spec not in _wrapped]


def as_tool(spec: str, fn: Any) -> Any:
    _wrapped.add(spec)
    return _tool_if(fn, lambda: _is_named(spec))


def _as_agents_tool(spec: str, fn: Any) -> Any:
    """A tool only when the agent calls it, since the body of the outer wrapper's call comes here too."""
    return _tool_if(fn, lambda: here.task is not None and _is_named(spec))


def _tool_if(fn: Any, is_wanted: Callable[[], bool]) -> Any:
    def make_around(inner: Any) -> Around:
        around = as_call(inner, "tool", None, "write")
        return lambda args, kwargs: around(args, kwargs) if is_wanted() else contextlib.nullcontext()

    return wrap(fn, "write", make_around)


def _is_named(spec: str) -> bool:
    return (run := current_run()) is not None and spec in run.capture.tools


def wrap_in(module: ModuleType, specs: Iterable[str], *, just_imported: bool) -> None:
    for spec in specs:
        module_name, _, name = spec.partition(":")
        *classes, attribute = name.split(".")
        owner = attribute_at(module, classes)
        fn: Any = inspect.getattr_static(owner, attribute, None) if module_name == module.__name__ else None
        if marked_as(getattr(fn, "__func__", fn)):
            _wrapped.add(spec)
        elif callable(fn) or isinstance(fn, classmethod):
            # The module may already have put it in a table, or given it to a registry.
            innermost = inspect.unwrap(getattr(fn, "__func__", fn))
            if isinstance(innermost, FunctionType) and innermost.__name__ == attribute:
                _redirect(innermost, functools.partial(_as_agents_tool, spec))
            setattr(owner, attribute, wrapper := as_tool(spec, fn))
            if not just_imported:
                _rename(fn, wrapper)


def _rename(fn: object, wrapper: object) -> None:
    """Rebinds the names that the project has made with `from module import fn`."""
    for module in loaded_files():
        names = vars(sys.modules[module])
        names.update({name: wrapper for name, value in names.copy().items() if value is fn})


def _redirect(fn: FunctionType, decorate: Callable[[FunctionType], Any]) -> None:
    """Makes `fn` call `decorate(original)`. Its code is changed in place, so every reference follows."""
    original = FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    original.__kwdefaults__ = fn.__kwdefaults__
    functools.update_wrapper(original, fn)
    del vars(original)["__wrapped__"]
    code, target = _calling(fn.__code__, fn.__closure__ or ()), decorate(original)
    fn.__code__ = code.replace(
        co_consts=tuple(target if each == _TARGET else each for each in code.co_consts)
    )
    vars(fn)["__wrapped__"] = original


def _calling(like: CodeType, closure: tuple[CellType, ...]) -> CodeType:
    """Code of the same kind as `like` that calls the target. It must use as many cells as `closure` has."""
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


def wrap_in_loaded(specs: Iterable[str]) -> None:
    for name in {spec.partition(":")[0] for spec in specs} & sys.modules.keys():
        wrap_in(sys.modules[name], specs, just_imported=False)


def wrap_as_defined(module: ModuleSpec, specs: Iterable[str]) -> None:
    """Has a module wrap each tool as soon as it is defined, since its top level may call that tool."""
    own = [spec for spec in specs if spec.partition(":")[0] == module.name]
    loader: Any = module.loader
    if not (own and hasattr(loader, "get_source") and (source := loader.get_source(module.name))):
        return
    file = module.origin or module.name

    def get_code(name: str) -> CodeType:
        tree = ast.parse(source, file)
        for spec in own:
            outermost = spec.partition(":")[2].partition(".")[0]
            for node in [each for each in tree.body if getattr(each, "name", None) == outermost]:
                wrapping = _own_code(
                    f"wrap_in({_MODULES}[{name!r}], [{spec!r}], just_imported=True)", at=node
                )
                tree.body.insert(tree.body.index(node) + 1, ast.copy_location(ast.Expr(wrapping), node))
        return compile(tree, file, "exec", dont_inherit=True)

    # A loader may serve other modules too.
    module.loader = loader = copy.copy(loader)
    loader.get_code = get_code


def _own_code(call: str, *, at: ast.stmt, taking: str = "") -> ast.expr:
    """An expression that calls a function of this module, from one that has no name for it."""
    code = f"{_MODULES}[{__name__!r}].{call}"
    expression = ast.parse(f"lambda {taking}: {code}" if taking else code, mode="eval").body
    for each in ast.walk(expression):
        ast.copy_location(each, at)
    return expression


def compile_main(source: str | bytes, file: str, specs: Iterable[str], module: str = "") -> CodeType:
    """Compiles a script with its named tools decorated, since it calls them as soon as it runs."""
    own = [spec for spec in specs if spec.partition(":")[0] in ("__main__", module or Path(file).stem)]
    if not own:
        return compile(source, file, "exec", dont_inherit=True)
    tree = ast.parse(source, file)
    for spec in own:
        nodes: list[Any] = [tree]
        for part in spec.partition(":")[2].split("."):
            nodes = [node for outer in nodes for node in outer.body if getattr(node, "name", None) == part]
        for node in nodes:
            if not isinstance(node, ast.ClassDef):
                node.decorator_list.append(_own_code(f"as_tool({spec!r}, fn)", at=node, taking="fn"))
    return compile(tree, file, "exec", dont_inherit=True)
