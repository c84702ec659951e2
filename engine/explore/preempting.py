"""The places at which an explored thread may be made to let others run.

With `preempt` they are the bytecodes of the project's files, and those of the libraries in `preempt_in`. They
are also the lines that use shared state in any library module that defines something the project imports.
"""

import ast
import difflib
import functools
import linecache
import sys
from collections.abc import Callable, Collection, Iterator
from importlib.util import find_spec
from types import CodeType, FunctionType, ModuleType
from typing import cast

from redrive.engine.explore.job import Job, Rules
from redrive.engine.run.own_work import is_in_own_work
from redrive.engine.run.sites import Site
from redrive.engine.run.source import Switches
from redrive.scheduler.origins import Origin, loaded_files
from redrive.scheduler.preemption.contention import is_within
from redrive.scheduler.preemption.shared_state import uses_by_line
from redrive.scheduler.preemption.switches import BYTECODE, LOCK
from redrive.scheduler.task import Task
from redrive.store.errors import RedriveError


def switches_for(job: Job, decide: Callable[[Task, str, Site, int], bool]) -> Switches:
    rules, recording = job.rules, job.setup.recording
    libraries = _Libraries(rules.preempt_in)

    def traces(module: str, code: CodeType) -> bool:
        return recording.has_switch_in(module, code) or (rules.preempt and libraries.traces(module, code))

    def decide_if_fit(task: Task, at: str, site: Site, ordinal: int) -> bool:
        is_of_interest = at == LOCK or site.origin is not Origin.LIBRARY or libraries.includes(site)
        if (is_of_interest and not is_in_own_work()) or recording.has_switch(task.path, at, site, ordinal):
            return decide(task, at, site, ordinal)
        return False

    preempts = [BYTECODE] if rules.preempt else []
    return Switches(recording.switches_at.union([LOCK], preempts), decide_if_fit, traces)


def names_not_loaded(rules: Rules, modules: Collection[str]) -> list[str]:
    """Says which of `preempt_in` the recorded order, which loaded `modules`, had no use for.

    Raises for a name that no order could have a use for.
    """
    if not modules:
        # Its process died, which is reported elsewhere.
        return []
    for name in rules.preempt_in:
        if name.partition(".")[0] in (*sys.stdlib_module_names, "redrive", "trio", "anyio"):
            raise RedriveError(
                f"--preempt-in {name}: the standard library, trio, anyio and redrive cannot be preempted. "
                "Name an installed library that uses them."
            )
        if name not in modules and not is_installed(name):
            similar = difflib.get_close_matches(name, modules, 1)
            hint = f"Did you mean {similar[0]}?" if similar else "Give the name that you import it by."
            raise RedriveError(f"--preempt-in {name}: no such module is installed. {hint}")
    unused = [name for name in rules.preempt_in if name not in modules]
    return [f"--preempt-in {name}, since the run loaded no module of that name" for name in unused]


def is_installed(module: str) -> bool:
    """Judges by its top package, since finding the rest would run that."""
    top, *_ = parts = module.split(".")
    return all(map(str.isidentifier, parts)) and (top in sys.modules or find_spec(top) is not None)


class _Libraries:
    """The library code in which one schedule switches threads."""

    def __init__(self, named: tuple[str, ...]) -> None:
        self._named = named
        # Settled when a module first runs, so that all visits to one of its lines are counted, or none.
        self._is_used: dict[str, bool] = {}
        self._used: set[str] = set()
        self._modules_loaded = 0

    def traces(self, module: str, code: CodeType) -> bool:
        if is_within(module, self._named):
            return True
        if module not in self._is_used:
            self._is_used[module] = module in self._used_by_project()
        uses = uses_by_line(code.co_filename) if self._is_used[module] else {}
        return any(line in uses for _, _, line in code.co_lines())

    def includes(self, site: Site) -> bool:
        """For a site in a function that it `traces`."""
        return is_within(site.module, self._named) or site.line in uses_by_line(site.file)

    def _used_by_project(self) -> set[str]:
        if self._modules_loaded != len(sys.modules):
            self._modules_loaded = len(sys.modules)
            texts = ("".join(linecache.getlines(file)) for file in loaded_files().values())
            names = {name for text in texts for name in _imported_names(text)}
            self._used = {module for name in names for module in _defining_modules(name)}
        return self._used


@functools.cache
def _imported_names(source: str) -> frozenset[str]:
    """The dotted name of each thing that a file imports, or takes from a module that it imports."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return frozenset()
    bound: dict[str, str] = {}
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            tops = {each.name.partition(".")[0] for each in node.names if not each.asname}
            bound |= {top: top for top in tops} | {e.asname: e.name for e in node.names if e.asname}
            names.update(each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            bound |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
            names.update(f"{node.module}.{each.name}".removesuffix(".*") for each in node.names)
    for node in nodes:
        fields: list[str] = []
        while isinstance(node, ast.Attribute):
            fields.insert(0, node.attr)
            node = node.value
        if fields and isinstance(node, ast.Name) and node.id in bound:
            names.add(".".join([bound[node.id], *fields]))
    return frozenset(names)


def _defining_modules(name: str) -> Iterator[str]:
    """Where a thing and its base classes are defined. Looks in `__dict__`s, so as to import nothing."""
    top, *fields = name.split(".")
    thing: object = sys.modules.get(top)
    for field in fields:
        if not issubclass(type(thing), ModuleType):
            break
        found = vars(thing).get(field, sys.modules.get(f"{vars(thing).get('__name__')}.{field}"))
        if found is None:
            # A package that loads its parts lazily need not keep them.
            found = _defined_in_package(top, field)
        thing = found
    if issubclass(type(thing), ModuleType):
        yield str(vars(thing).get("__name__"))
    elif type(thing) is FunctionType:
        # A decorator's module, and that of the function inside it.
        yield from (str(thing.__globals__.get("__name__")), thing.__module__)
    else:
        cls = cast(type, thing) if issubclass(type(thing), type) else type(thing)
        yield from (base.__module__ for base in cls.__mro__)


def _defined_in_package(package: str, field: str) -> object:
    parts = (each for name, each in sorted(sys.modules.copy().items()) if name.startswith(f"{package}."))
    found = (getattr(each, "__dict__", {}).get(field) for each in parts)
    return next((each for each in found if each is not None), None)
