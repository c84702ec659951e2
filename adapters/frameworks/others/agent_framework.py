"""Replays what a tool of agent-framework does to the list of tools on offer, as with `add_tools`.

Tools cannot be logged, so the log says where each is found: in the list, or in a global of the project.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from redrive.engine.run.project import project_globals
from redrive.engine.values.snapshots import identity, users_attributes
from redrive.store import codec

# The framework or redrive changes these as any tool is called.
_BOOKKEEPING = ("func", "invocation_count", "invocation_exception_count")
_FRAMEWORK = "agent_framework"


class OfferedTools:
    """The tools that a model is offered at its next turn, as one call of a tool finds and leaves them."""

    def __init__(self, context: Any, report: Callable[[str], None]) -> None:
        tools = getattr(context, "tools", None)
        self._tools, self._report = tools if isinstance(tools, list) else [], report
        self._before = list(self._tools)
        self._settings = [(each, _settings_of(each)) for each in (context.function, *self._before)]

    def collect(self) -> Any:
        """Gives the whole list, if it has changed. Tools that overlap may each have changed it."""
        for tool, settings in self._settings:
            for name in (name for name, now in _settings_of(tool).items() if settings.get(name) != now):
                self._report(f"changed {_name_of(tool)}.{name}")
        before, self._before = self._before, list(self._tools)
        if list(map(id, before)) == list(map(id, self._before)):
            return None
        return [self._describe(each, any(each is other for other in before)) for each in self._before]

    def _describe(self, tool: Any, was_there: bool) -> dict[str, Any]:
        if type(tool) is dict:
            return {"spec": tool}
        entry: dict[str, Any] = {"name": _name_of(tool)}
        for place, value in _in_the_project():
            if value is tool or (value is getattr(tool, "func", tool) and _is_plain_tool(tool, value)):
                return entry | {"at": place, "kept": was_there}
        if not was_there:
            self._report(f"offered {entry['name']}, a tool that no global holds")
        return entry | {"kept": True}

    def apply(self, entries: list[dict[str, Any]]) -> None:
        offered, tools = {_name_of(each): each for each in self._tools}, []
        for entry in entries:
            if "spec" in entry:
                tools.append(entry["spec"])
            elif entry["kept"] and entry["name"] in offered:
                tools.append(offered[entry["name"]])
            elif "at" in entry:
                module, _, path = entry["at"].partition(":")
                found = functools.reduce(_part_of, path.split("."), sys.modules.get(module))
                tools += sys.modules[_FRAMEWORK].normalize_tools(found)
        self._tools[:] = tools


def _name_of(tool: object) -> str:
    return str(getattr(tool, "name", type(tool).__name__))


def _settings_of(tool: object) -> dict[str, object]:
    fields = getattr(tool, "__dict__", {}).items()
    return {name: identity(value) for name, value in fields if name[0] != "_" and name not in _BOOKKEEPING}


def _is_plain_tool(tool: Any, function: Any) -> bool:
    """Whether the framework makes the same tool of the bare function."""
    # There may be no function, or one that makes a tool only with a schema.
    with contextlib.suppress(Exception):
        [plain] = sys.modules[_FRAMEWORK].normalize_tools(function)
        fields = (codec.encode(each.to_dict(), lenient=True) for each in (plain, tool))
        return type(plain) is type(tool) and len(set(fields)) == 1
    return False


def _in_the_project() -> Iterator[tuple[str, Any]]:
    """Each global, and what is directly in it, such as the tools of a catalogue."""
    found = [(f"{module}:{name}", value) for module, name, value in project_globals() if name[:2] != "__"]
    yield from found
    for place, value in found:
        yield from ((f"{place}.{key}", each) for key, each in _parts(value).items() if "." not in key)


def _parts(value: Any) -> Mapping[str, Any]:
    if type(value) in (list, tuple):
        return {str(index): each for index, each in enumerate(value)}
    parts = value if type(value) is dict else users_attributes(value) or {}
    return {key: each for key, each in list(parts.items()) if type(key) is str}


def _part_of(owner: Any, key: str) -> Any:
    return (vars(owner) if type(owner) is type(sys) else _parts(owner)).get(key)
