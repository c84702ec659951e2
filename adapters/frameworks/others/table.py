"""One adapter for many frameworks, driven by a table with a row for each place that dispatches a tool.

A row may also describe the context that the tool is handed, so that changes to it are logged or reported.
"""

import functools
import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import attrs

from redrive.adapters.frameworks.conversations import join_on
from redrive.adapters.frameworks.others import agent_framework, crewai, dspy
from redrive.adapters.frameworks.tool_dispatch import report_use
from redrive.engine.run.calls import Changes, current_body, current_run
from redrive.engine.tools.dispatch import marked_as, tool_call, wrap
from redrive.engine.tools.mutations import ContextChanges, watch_callable
from redrive.engine.values.object_state import attribute_at
from redrive.scheduler.patching.patch import Adapter, Patch
from redrive.scheduler.task import acting_as, here
from redrive.store import codec


@attrs.define(eq=False, kw_only=True)
class Context:
    """Describes the context object that a framework hands its tools, by dotted paths that begin at it."""

    # As `module:Class`: that of the context, under "", and of each object that the paths lead through.
    classes: dict[str, str]
    # Where its state is. An object's `__dict__` covers whatever attributes a release gives it.
    state: tuple[str, ...] = ()
    # An attribute whose content cannot be logged as it is, and what logs its changes, given the context and
    # a function that warns.
    special: tuple[str, Callable[[Any, Callable[[str], None]], Changes]] | None = None
    # A method that brings that state up to date.
    settle: str = ""
    # Methods whose effects no result brings back.
    steering: tuple[str, ...] = ()
    # Earlier versions may lack any of this.
    since: str = "0"
    _loaded: set[type] = attrs.field(init=False, factory=set)

    def is_one(self, value: object) -> bool:
        return not self._loaded.isdisjoint(type(value).__mro__)

    def plan(self, patch: Patch) -> None:
        """Adapts each class as its module is loaded, and so before there is an instance of it."""
        for module in dict.fromkeys(each.partition(":")[0] for each in self.classes.values()):
            patch.when_imported(module, self._adapt_classes, since=self.since)

    def _adapt_classes(self, module: Any, patch: Patch) -> None:
        for way, reference in self.classes.items():
            home, _, title = reference.partition(":")
            if home == module.__name__ and patch.has(module, title, since=self.since):
                self._adapt_class(way, patch.get(module, title), patch)

    def _adapt_class(self, way: str, cls: type, patch: Patch) -> None:
        if not way:
            patch.then(self._loaded.add, cls)
        for path in filter(None, [*self.classes, *self.state, self.settle, *self.steering]):
            holder, _, name = path.rpartition(".")
            if holder == way and patch.has(cls, name, since=self.since) and path in self.steering:
                # Where it is defined, since other stores than the default one inherit it from there.
                owner = next(base for base in cls.__mro__ if name in vars(base))
                patch.wrap(owner, name, functools.partial(_reporting_use, name))


@attrs.frozen
class Row:
    """One place where a framework dispatches a tool."""

    # The method that dispatches. It stays agent code, and with it validation, limits and tracing.
    method: str
    # The tool's attribute that the method calls: the user's function, which becomes the call.
    function: str
    name: str = "name"
    # The attribute with the user's own function, where `function` only wraps that.
    unwrapped: str = ""
    # Prefixes of the framework's own tools, such as agents, which are re-driven.
    own: tuple[str, ...] = ()
    # What a tool may ask to be given.
    context: Context | None = None
    # A version that has the method's class, and what earlier ones may call it.
    renamed: tuple[str, str] | None = None


# Takes the place of a path, among the logged changes, for those of a `Context.special`.
_SPECIAL = "special"
_AUTOGEN = ("autogen_core.tools.", "autogen_agentchat.")
_CREWAI = ("crewai.tools.base_tool", "crewai.tools.agent_tools")
# Its previews have other classes, and lend a tool no context.
_AGENT_FRAMEWORK_RELEASED = "1.1"
_LLAMA_INDEX_CONTEXT = Context(
    classes={
        "": "llama_index.core.workflow.context:Context",
        "store": "workflows.context.state_store:InMemoryStateStore",
    },
    steering=(
        *(f"store.{method}" for method in ("clear", "edit_state", "set", "set_state")),
        *("send_event", "wait_for_event", "write_event_to_stream"),
    ),
)

TABLE = {
    "agent_framework._tools": [
        Row(
            "FunctionTool.__call__",
            "func",
            own=("agent_framework._agents",),
            context=Context(
                classes={
                    "": "agent_framework._middleware:FunctionInvocationContext",
                    "session": "agent_framework._sessions:AgentSession",
                },
                state=("session.state", "session.__dict__", "__dict__"),
                special=("tools", agent_framework.OfferedTools),
                since=_AGENT_FRAMEWORK_RELEASED,
            ),
            renamed=(_AGENT_FRAMEWORK_RELEASED, "AIFunction"),
        ),
    ],
    "autogen_core.tools": [
        Row("BaseTool.run_json", "run", own=_AUTOGEN),
        Row("FunctionTool.run", "_func", own=_AUTOGEN),
    ],
    "crewai.tools.base_tool": [
        Row("BaseTool.run", "_run", own=_CREWAI),
        Row("BaseTool.arun", "_arun", own=_CREWAI),
        *(Row(f"Tool.{method}", "func") for method in ("run", "_run", "_arun")),
    ],
    "crewai.tools.structured_tool": [
        Row(f"CrewStructuredTool.{method}", "func", own=_CREWAI) for method in ("invoke", "ainvoke")
    ],
    "dspy.adapters.types.tool": [
        Row(f"Tool.{method}", "func", own=("dspy.",)) for method in ("__call__", "acall")
    ],
    "google.adk.tools.function_tool": [
        Row(
            "FunctionTool.run_async",
            "func",
            context=Context(
                classes={
                    "": "google.adk.tools.tool_context:ToolContext",
                    "state": "google.adk.sessions.state:State",
                },
                state=("actions", "state._value"),
                settle="state.has_delta",
                steering=("save_artifact",),
            ),
        ),
    ],
    "llama_index.core.tools.function_tool": [
        Row(
            f"FunctionTool.{method}",
            function,
            "metadata.name",
            unwrapped="real_fn",
            own=("llama_index.core.agent.",),
            context=_LLAMA_INDEX_CONTEXT,
        )
        for method, function in [("call", "_fn"), ("acall", "_async_fn")]
    ],
    "smolagents.tools": [Row("Tool.__call__", "forward", own=("smolagents.default_tools.FinalAnswerTool",))],
    "strands.tools.decorator": [
        Row(
            "DecoratedFunctionTool.stream",
            "_tool_func",
            "tool_name",
            context=Context(
                classes={
                    "": "strands.types.tools:ToolContext",
                    "agent": "strands.agent.agent:Agent",
                    "agent.state": "strands.agent.state:AgentState",
                },
                state=("agent.state._data", "invocation_state.request_state"),
                steering=("interrupt",),
            ),
        ),
    ],
}


def adapt(package: Any, patch: Patch) -> None:
    """Adapts whichever of the table's frameworks `package` is."""
    prefix = f"{package.__name__}."
    modules = [name for name in TABLE if name.startswith(prefix)]
    for name in modules:
        patch.when_imported(name, _adapt_rows)
    for context in {row.context for name in modules for row in TABLE[name] if row.context}:
        context.plan(patch)
    for name, adapter in _OTHERS.items():
        if name == package.__name__:
            adapter(package, patch)
        elif name.startswith(prefix):
            patch.when_imported(name, adapter)


def _adapt_rows(module: Any, patch: Patch) -> None:
    for row in TABLE[module.__name__]:
        title, method = row.method.split(".")
        if row.renamed and not patch.has(module, title, since=row.renamed[0]):
            title = row.renamed[1]
        cls = patch.get(module, title)
        patch.need(cls, row.function, *filter(None, [row.unwrapped]))
        # smolagents only declares the name, which each tool's class then gives.
        if row.name not in inspect.get_annotations(cls):
            patch.need(cls, row.name.partition(".")[0])
        patch.wrap(cls, method, functools.partial(_wrapping_tools, row))


def _wrapping_tools(row: Row, method: Any) -> Any:
    def prepared(tool: Any) -> Any:
        if current_run():
            with acting_as(None):
                _wrap_tool(row, tool)
        # Bound, since llama-index's tracing wrapper may not take the tool as a first argument.
        return method.__get__(tool, type(tool))

    def plain(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return prepared(tool)(*args, **kwargs)

    async def coroutine(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await prepared(tool)(*args, **kwargs)

    return coroutine if inspect.iscoroutinefunction(method) else plain


def _wrap_tool(row: Row, tool: Any) -> None:
    """Wraps the tool's function for good, since outside a run the wrapper does nothing."""
    fn = getattr(tool, row.function)
    real = getattr(tool, row.unwrapped) if row.unwrapped else fn
    origin = f"{getattr(real, '__module__', '')}.{getattr(real, '__qualname__', '')}"
    if fn is None or marked_as(fn) or marked_as(real) or origin.startswith(row.own):
        return
    name = attrgetter(row.name)
    label = name(tool)
    if row.function in vars(tool) or not inspect.ismethod(fn):
        vars(tool)[row.function] = _as_tool(row, fn, real, lambda args: label, skip=0)
    else:
        # On the class, or a copy of the tool would call the original's method.
        setattr(
            type(tool), row.function, _as_tool(row, fn.__func__, None, lambda args: name(args[0]), skip=1)
        )


def _as_tool(row: Row, fn: Any, real: Any, name: Callable[[tuple[Any, ...]], str], skip: int) -> Any:
    parameters = inspect.signature(fn).parameters.values()
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][skip:]

    def around(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = dict(zip(positional, args[skip:], strict=False)) | kwargs
        if rest := args[skip + len(positional) :]:
            given["args"] = rest
        label, changes = name(args), None
        with acting_as(None):
            contexts = {
                key: value for key, value in given.items() if row.context and row.context.is_one(value)
            }
            given |= {key: codec.by_type(value) for key, value in contexts.items()}
        if here.task and row.context and contexts:
            changes = FrameworkContextChanges(label, next(iter(contexts.values())), row.context)
        watched = watch_callable(label, fn, given, args[0]) if skip else watch_callable(label, real, given)
        return tool_call(label, "write", lambda: given, changes, watched)

    return wrap(fn, "write", lambda inner: around)


class FrameworkContextChanges(ContextChanges):
    """The changes that one call of `tool` makes to `context`, which is of this `kind`."""

    def __init__(self, tool: str, context: object, kind: Context) -> None:
        # The names were checked at import, but a context need not have a session.
        super().__init__(tool, **{path: _part_at(context, path) for path in kind.state})
        self._kind, self._special = kind, None
        if kind.special:
            with acting_as(None):
                self._special = kind.special[1](context, self._report)
        self._settle = attribute_at(context, kind.settle.split(".")) if kind.settle else None
        self.steered: dict[tuple[int, str], str] = {}
        for path in kind.steering:
            *way, method = path.split(".")
            self.steered[id(attribute_at(context, way)), method] = way[0] if way else method

    def collect(self) -> Any:
        if self._settle:
            self._settle()
        changes = super().collect() or []
        if self._special and (special := self._special.collect()) is not None:
            changes.append([[_SPECIAL], "set", special])
        return changes or None

    def apply(self, changes: Any) -> None:
        super().apply([each for each in changes if each[0] != [_SPECIAL]])
        if self._special and changes[-1][0] == [_SPECIAL] and not self.is_in_memory:
            self._special.apply(changes[-1][2])

    def _includes(self, path: list[Any]) -> bool:
        """Leaves out what is inside an attribute that is watched under its own name."""
        if len(path) < 3 or not path[0].endswith("__dict__"):
            return True
        attribute = f"{path[0].removesuffix('__dict__')}{path[1]}"
        return attribute not in (*self._kind.state, *(self._kind.special or ())[:1])

    def _report(self, what: str) -> None:
        self._warn(f"{what}, which a replay will not do again")


def _part_at(context: object, path: str) -> object:
    """The last step of a path may be a dictionary's key."""
    *way, name = path.split(".")
    holder = attribute_at(context, way)
    return holder.get(name) if type(holder) is dict else getattr(holder, name, None)


def _reporting_use(name: str, method: Any) -> Any:
    def steering(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = current_body()
        lent = body and body.outermost.changes
        # An agent that the tool has started has a context of its own.
        if isinstance(lent, FrameworkContextChanges) and (what := lent.steered.get((id(owner), name))):
            report_use(f"its context's {what}")
        return method(owner, *args, **kwargs)

    return steering


def _adapt_agent_framework_agents(module: Any, patch: Patch) -> None:
    if patch.has(module, "RawAgent", since=_AGENT_FRAMEWORK_RELEASED):
        join_on(patch, module.RawAgent, "run", "session.session_id")


# By module, what else these frameworks need.
_OTHERS: dict[str, Adapter] = {
    "agent_framework._agents": _adapt_agent_framework_agents,
    "crewai": crewai.adapt,
    "dspy": dspy.adapt,
    "google.adk.runners": lambda module, patch: join_on(patch, module.Runner, "run_async", "session_id"),
    "llama_index.core.tools.types": lambda module, patch: patch.need(module.ToolMetadata, "name"),
    "strands.agent.agent": lambda module, patch: join_on(
        patch, module.Agent, "stream_async", "self.session_id"
    ),
}
