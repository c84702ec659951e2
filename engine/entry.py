"""How an agent is started: what the log says of it, and how that is found and run again."""

import ast
import asyncio
import collections
import contextlib
import functools
import importlib
import inspect
import linecache
import os
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import trio

from redrive.engine import seal
from redrive.engine.divergence import Stopped
from redrive.engine.project import relative_to
from redrive.store.errors import RedriveError

Agent = Callable[..., Any]
BACKENDS = ("trio", "asyncio")
# Agents that have no name to be imported by, under the seeds of their runs.
_unnamed: collections.OrderedDict[str, Agent] = collections.OrderedDict()
_MOST_UNNAMED = 1000


def unwrap(agent: Agent, args: tuple[Any, ...]) -> tuple[Agent, dict[str, Any]]:
    """A partial's arguments are the agent's arguments."""
    if type(agent) is functools.partial:
        return agent.func, {"args": [*agent.args, *args], "kwargs": agent.keywords}
    return agent, {"args": list(args), "kwargs": {}}


def describe(agent: Agent, backend: str | None, seed: str) -> dict[str, Any]:
    module = sys.modules.get(getattr(agent, "__module__", None) or "")
    name = getattr(agent, "__qualname__", type(agent).__qualname__)
    file = getattr(module, "__file__", None)
    importable = _lookup(module, name) is agent
    if not importable:
        _unnamed[seed] = agent
        if len(_unnamed) > _MOST_UNNAMED:
            _unnamed.popitem(last=False)
    return {
        "kind": "function",
        "module": getattr(module, "__name__", ""),
        "name": name,
        "path": file and relative_to(os.getcwd(), file),
        "importable": importable,
        "backend": backend or _backend_for(module),
    }


def _backend_for(module: types.ModuleType | None) -> str:
    """trio, unless the agent's module has names from asyncio and none from trio."""
    used = {
        str(value.__name__ if inspect.ismodule(value) else value.__module__).lstrip("_").partition(".")[0]
        for value in list(getattr(module, "__dict__", {}).values())
        if inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)
    }
    return "asyncio" if "asyncio" in used and "trio" not in used else "trio"


def _lookup(module: object, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def start(agent: Agent, arguments: Mapping[str, Any], backend: str) -> Any:
    result = agent(*arguments["args"], **arguments["kwargs"])
    if not inspect.iscoroutine(result):
        return result
    return asyncio.run(result) if backend == "asyncio" else trio.run(lambda: result)


def find(entry: Mapping[str, Any], seed: str, folder: str, *, fresh: bool) -> Agent:
    """Imports the recorded function. With `fresh`, a script is loaded even if it is the one running."""
    label = f"{entry['module']}.{entry['name']}"
    if not entry["importable"]:
        if seed not in _unnamed:
            raise RedriveError(f"The agent {label} cannot be imported: pass it to redrive.replay as agent=.")
        return _unnamed[seed]
    try:
        with seal.while_loading():
            module = _import(entry["module"], entry["path"] and os.path.join(folder, entry["path"]), fresh)
    except (Exception, SystemExit, Stopped) as error:
        raise RedriveError(
            f"The agent {label} cannot be imported: {type(error).__name__}: {error}"
        ) from error
    if not callable(agent := _lookup(module, entry["name"])):
        raise RedriveError(f"The agent {label} is no longer there: pass it to redrive.replay as agent=.")
    return agent  # type: ignore[no-any-return]


def _import(name: str, file: str | None, fresh: bool) -> types.ModuleType:
    if name == "__main__":
        running = getattr(sys.modules[name], "__file__", None)
        same = file and running and os.path.realpath(running) == os.path.realpath(file) and not fresh
        return sys.modules[name] if same or file is None else _load_script(file)
    if file and name not in sys.modules:
        root = file
        for _ in range(name.count(".") + 1 + file.endswith("__init__.py")):
            root = os.path.dirname(root)
        if root not in sys.path:
            sys.path.insert(0, root)
    return importlib.import_module(name)


def _load_script(file: str) -> types.ModuleType:
    """Runs a script as `__main__`, but for the part that would start it."""
    linecache.checkcache(file)
    if not (lines := linecache.getlines(file)):
        raise FileNotFoundError(file)
    tree = ast.parse("".join(lines), file)
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "__main__" in ast.dump(node.test))
    ]
    module = new_main(file)
    sys.path.insert(0, os.path.dirname(file))
    # With no such guard, it is stopped at its own `redrive.record`.
    with contextlib.suppress(Stopped):
        exec(compile(tree, file, "exec", dont_inherit=True), vars(module))
    return module


def new_main(file: str) -> types.ModuleType:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(__file__=file, __builtins__=sys.modules["builtins"], __cached__=None)
    return module
