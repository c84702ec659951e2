"""The MCP client. A session is agent code, the connection is the world's, and each request is a call."""

import importlib
import inspect
from typing import Any

import anyio

from redrive.adapters.frameworks.mcp_connection import Stream, in_world
from redrive.adapters.frameworks.mcp_inbox import Listener
from redrive.adapters.frameworks.seams import replace
from redrive.engine.calls import Call, Effect, begin, current_body, current_run
from redrive.engine.reads import read
from redrive.scheduler.task import acting_as, here

_TRANSPORTS = {"stdio": "stdio_client", "streamable_http": "streamable_http_client", "sse": "sse_client"}
_READS = ("initialize", "ping", "discover", "list", "read", "get", "complete", "listen")


def adapt(package: Any) -> None:
    dispatcher = importlib.import_module("mcp.shared.jsonrpc_dispatcher").JSONRPCDispatcher
    if "on_notify_intercept" not in inspect.signature(dispatcher.run).parameters:
        raise AttributeError("JSONRPCDispatcher.run has no parameter on_notify_intercept")
    replace(package.ClientSession, "validate_tool_result", _as_if_listed)
    replace(dispatcher, "run", _listening)
    replace(dispatcher, "send_raw_request", _as_call)
    replace(dispatcher, "notify", _as_call)
    for module, name in _TRANSPORTS.items():
        replace(importlib.import_module(f"mcp.client.{module}"), name, in_world)


def _listening(run: Any) -> Any:
    async def running(
        dispatcher: Any,
        on_request: Any,
        on_notify: Any,
        on_notify_intercept: Any = None,
        *,
        task_status: Any = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        stream, is_agents = dispatcher._read_stream, bool(here.task and current_run())
        if not (is_agents and isinstance(stream, Stream)):
            # With both ends in the agent, as for a server in this process, nothing crosses to the world.
            dispatcher._redrive_is_local = is_agents
            dispatcher._redrive_opener = current_body()
            await run(dispatcher, on_request, on_notify, on_notify_intercept, task_status=task_status)
            return
        listener = Listener(on_request, on_notify, on_notify_intercept, dispatcher.on_stream_exception)
        dispatcher._redrive_listener = listener
        try:
            await listener.listen(stream.connection, dispatcher, run, task_status)
        finally:
            # Clients look at this to tell whether the server has gone.
            dispatcher._closed = True

    return running


def _begin(method: str, params: Any) -> Call | None:
    # `_meta` has the client's version and trace ids, which change with the process.
    args = {key: value for key, value in (params or {}).items() if key != "_meta"}
    if method == "tools/call" and isinstance(args.get("name"), str):
        name, arguments = args.pop("name"), args.pop("arguments", None) or {}
        return begin("tool", name, "write", lambda: arguments | ({"_mcp": args} if args else {}))
    is_read = method.startswith("notifications/") or method.rpartition("/")[2] in _READS
    effect: Effect = "read" if is_read else "write"
    return begin("mcp", f"mcp {method}", effect, lambda: args)


def _as_call(send: Any) -> Any:
    async def sending(dispatcher: Any, method: str, params: Any, opts: Any = None, **more: Any) -> Any:
        call = None if getattr(dispatcher, "_redrive_is_local", False) else _begin(method, params)
        if call is None:
            return await send(dispatcher, method, params, opts, **more)
        opener = getattr(dispatcher, "_redrive_opener", None)
        if opener and opener.run is call.run and not call.inner:
            _report_left_open(opener.outermost)
        listener = None if call.inner else getattr(dispatcher, "_redrive_listener", None)
        if listener and opts and opts.get("on_progress"):
            opts = {**opts, "on_progress": listener.relayed(opts["on_progress"])}

        async def body() -> Any:
            answer = await send(dispatcher, method, params, opts, **more)
            if listener:
                await listener.inbox.drained()
            return answer

        return await call.aask(body)

    return sending


def _report_left_open(call: Call) -> None:
    """A replay finds no such session, and so would connect where the recording did not."""
    text = f"the agent used an MCP session that the tool {call.name} left open"
    with acting_as(None):
        call.run.warn_of(call.task, "memory", f"{text}; connect before that tool, or use --open {call.name}")


def _as_if_listed(validate: Any) -> Any:
    """A session lists the tools if no one has yet, and a tool's body that shares the session may have."""

    async def validating(session: Any, name: str, result: Any) -> None:
        schemas = session._tool_output_schemas
        if read("mcp tools listed", lambda: name in schemas, lambda made_up: name in schemas):
            schemas.setdefault(name, None)
        await validate(session, name, result)

    return validating
