"""An agent that is a function: how the log names it, and how it is found, imported and run again."""

import ast
import asyncio
import collections
import contextlib
import functools
import importlib.machinery
import inspect
import linecache
import os
import re
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import trio

from redrive.engine.run import isolation
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.project import project_globals, relative_to
from redrive.engine.values.object_state import attribute_at
from redrive.scheduler.modules import file_of, owners_in, source_text
from redrive.scheduler.origins import installed_as, realpath
from redrive.store.errors import RedriveError
from redrive.store.events import AgentEntry, FunctionEntry, ModuleEntry

Agent = Callable[..., Any]
BACKENDS = ("trio", "asyncio")
_ON_ASYNCIO = ("pydantic_ai", "agents.run", "langgraph")
# Agents that have no name to be imported by, under the seeds of their runs.
_unnamed: collections.OrderedDict[str, Agent] = collections.OrderedDict()
_MOST_UNNAMED = 1000
# What installers write into the script of a command.
_COMMAND = re.compile(r"^\s*from ([\w.]+) import (\w+)$.*^\s*sys\.exit\(\2[\w.]*\(\)\)\s*\Z", re.M | re.S)


def unwrap(agent: Agent, args: tuple[Any, ...]) -> tuple[Agent, dict[str, Any]]:
    """Splits an agent into its function and its arguments, which include those of a partial."""
    if type(agent) is functools.partial:
        return agent.func, {"args": [*agent.args, *args], "kwargs": agent.keywords}
    return agent, {"args": list(args), "kwargs": {}}


def stand_in(agent: Agent, entry: FunctionEntry, recorded: Mapping[str, Any]) -> tuple[Agent, Any]:
    """`unwrap` for an agent given to a replay. A partial's arguments replace the recorded partial's."""
    if type(agent) is not functools.partial:
        return agent, recorded
    agent, own = unwrap(agent, tuple(recorded["args"][entry.bound :]))
    return agent, {**own, "kwargs": {**recorded["kwargs"], **own["kwargs"]}}


def adopt_as_main(agent: Agent, entry: FunctionEntry) -> None:
    """If `agent` was imported from the recorded script, makes that `__main__`, for the log's classes."""
    module = sys.modules.get(getattr(unwrap(agent, ())[0], "__module__", ""))
    file = getattr(module, "__file__", None)
    if (
        module
        and file
        and entry.module == "__main__"
        and os.path.basename(file) == os.path.basename(entry.path or "")
    ):
        sys.modules["__main__"] = module


def name_of(agent: Agent) -> str:
    agent = unwrap(agent, ())[0]
    return getattr(agent, "__qualname__", type(agent).__qualname__)


def names_of(agent: Agent) -> tuple[str, str]:
    """The names under which a recording may know `agent`."""
    return name_of(agent), _locate(unwrap(agent, ())[0])[1]


def _locate(agent: Agent) -> tuple[types.ModuleType | None, str]:
    """The module and name of `agent`. An object or its method goes by a global that holds the object."""
    module, name = sys.modules.get(getattr(agent, "__module__", None) or ""), name_of(agent)
    if inspect.isfunction(agent) or _lookup(module, name) == agent:
        return module, name
    owner, method = (agent.__self__, f".{agent.__name__}") if inspect.ismethod(agent) else (agent, "")
    for holder, variable, value in project_globals():
        if value is owner and _lookup(sys.modules[holder], variable + method) == agent:
            return sys.modules[holder], variable + method
    return module, name


def describe(agent: Agent, backend: str | None, seed: str) -> dict[str, Any]:
    """The start event's `entry` for a function."""
    agent, own = unwrap(agent, ())
    module, name = _locate(agent)
    file, importable = getattr(module, "__file__", None), _lookup(module, name) == agent
    # A variable may hold another object by the time of a replay.
    if not importable or name != name_of(agent):
        _unnamed[seed] = agent
        if len(_unnamed) > _MOST_UNNAMED:
            _unnamed.popitem(last=False)
    return {
        "kind": "function",
        "module": getattr(module, "__name__", ""),
        "name": name,
        "path": file and relative_to(os.getcwd(), file),
        "package": getattr(module, "__package__", None),
        "bound": len(own["args"]),
        "importable": importable,
        "backend": backend or _backend_for(sys.modules.get(getattr(agent, "__module__", None) or "")),
    }


def describe_global(module: str, name: str) -> dict[str, Any]:
    """The start event's `entry` for what a module has under that name, or will have once it is imported."""
    loaded = sys.modules.get(module)
    file = getattr(loaded, "__file__", None) or file_of(module)
    package = module if file and file.endswith("__init__.py") else module.rpartition(".")[0]
    return {
        "kind": "function",
        "module": module,
        "name": name,
        "path": file and relative_to(os.getcwd(), file),
        "package": getattr(loaded, "__package__", package),
        "importable": True,
    }


def _backend_for(module: types.ModuleType | None) -> str:
    """trio, unless the agent's module has no names from trio, and it or a framework needs asyncio."""
    used = {
        str(value.__name__ if inspect.ismodule(value) else value.__module__).lstrip("_").partition(".")[0]
        for value in list(getattr(module, "__dict__", {}).values())
        if inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)
    }
    needs_asyncio = "asyncio" in used or any(name in sys.modules for name in _ON_ASYNCIO)
    return "asyncio" if needs_asyncio and "trio" not in used else "trio"


def _lookup(module: object, name: str) -> Any:
    return attribute_at(module, name.split("."))


def is_running(backend: str) -> bool:
    return trio.lowlevel.in_trio_run() if backend == "trio" else asyncio._get_running_loop() is not None


def start(call: Callable[[], Any], backend: str) -> Any:
    """Calls the agent, and runs the coroutine if it gives one."""
    result = call()
    if not inspect.iscoroutine(result):
        return result
    return asyncio.run(result) if backend == "asyncio" else trio.run(lambda: result)


def find(entry: FunctionEntry, seed: str, folder: str, *, fresh: bool) -> Agent:
    """Imports the recorded function. With `fresh`, a script is loaded even if it is the one running."""
    label = f"{entry.module}.{entry.name}"
    if seed in _unnamed and not (fresh and entry.importable):
        return _unnamed[seed]
    if not entry.importable:
        raise RedriveError(
            f"The agent {label} cannot be imported by name: pass it to redrive.replay as agent=."
        )
    try:
        with isolation.while_loading():
            agent = load(entry, folder, fresh=fresh)
    except (Exception, SystemExit, Stopped) as error:
        raise RedriveError(
            f"The agent {label} cannot be imported: {type(error).__name__}: {error}"
        ) from error
    if not callable(agent):
        raise RedriveError(f"The agent {label} is no longer there: pass it to redrive.replay as agent=.")
    return agent  # type: ignore[no-any-return]


def load(entry: FunctionEntry, folder: str, *, fresh: bool) -> Any:
    """Imports what the entry names, as whoever calls. Gives None if its module lacks it."""
    return _lookup(_import(entry, entry.path and os.path.join(folder, entry.path), fresh), entry.name)


def _import(entry: FunctionEntry, file: str | None, fresh: bool) -> types.ModuleType:
    name, package = entry.module, entry.package
    if name == "__main__":
        running = getattr(sys.modules[name], "__file__", None)
        same = file and running and os.path.realpath(running) == os.path.realpath(file) and not fresh
        if same or file is None:
            return sys.modules[name]
        _add_root(file, package)
        return _load_script(file, package)
    if file and name not in sys.modules:
        _add_root(file, package)
    return importlib.import_module(name)


def root_of(file: str, package: str | None) -> str:
    """The folder that a module is imported from."""
    root = os.path.dirname(file)
    for _ in package.split(".") if package else ():
        root = os.path.dirname(root)
    return root


def _add_root(file: str, package: str | None) -> None:
    if (root := root_of(file, package)) not in sys.path:
        sys.path.insert(0, root)


def _load_script(file: str, package: str | None) -> types.ModuleType:
    """Runs a script as `__main__`, but for the part that would start it."""
    linecache.checkcache(file)
    if not (lines := linecache.getlines(file)):
        raise FileNotFoundError(file)
    tree = ast.parse("".join(lines), file)
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "__main__" in ast.dump(node.test))
    ]
    module = new_main(file)
    module.__package__ = package
    # With no such guard, it is stopped at its own `redrive.record`.
    with contextlib.suppress(Stopped):
        exec(compile(tree, file, "exec", dont_inherit=True), vars(module))
    return module


def new_main(file: str) -> types.ModuleType:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(
        __file__=file,
        __loader__=importlib.machinery.SourceFileLoader("__main__", file),
        __builtins__=sys.modules["builtins"],
    )
    # What Python itself gives a script.
    if sys.version_info < (3, 14):
        vars(module)["__annotations__"] = {}
    if sys.version_info < (3, 15):
        vars(module)["__cached__"] = None
    return module


def packages_of(described: Mapping[str, Any]) -> set[str]:
    """The packages of the distribution that an installed agent is in. They count as the user's code."""
    file = _file_of(AgentEntry(described))
    if not file or not (inner := installed_as(file)):
        return set()
    root, parts = realpath(file).removesuffix(inner), inner.split("/")
    # A folder with no __init__.py, such as `google`, is shared by many.
    depth = next((n for n in range(1, len(parts)) if _is_package(root, *parts[:n])), len(parts))
    found = {".".join(parts[:depth]).removesuffix(".py")}
    owners = owners_in(root)
    if depth == 1 and (own := owners.get(parts[0])):
        others = (name for name, theirs in owners.items() if theirs == own)
        found |= {
            each.removesuffix(".py") for each in others if each.endswith(".py") or _is_package(root, each)
        }
    return found


def _is_package(*folder: str) -> bool:
    return os.path.isfile(os.path.join(*folder, "__init__.py"))


def _file_of(entry: AgentEntry) -> str | None:
    if isinstance(entry, ModuleEntry):
        return file_of(entry.module) or file_of(f"{entry.module}.__main__")
    if isinstance(entry, FunctionEntry):
        # A method of a framework's object has no name to be imported by.
        return os.path.abspath(entry.path) if entry.importable and entry.path else None
    file = os.path.abspath(str(entry.path))
    is_command = os.path.basename(os.path.dirname(realpath(file))) == "bin"
    command = _COMMAND.search(source_text(file) or "") if is_command else None
    return file_of(command[1]) if command else file
