"""The adapter for mcp 2: a session's dispatcher runs in the world, and a listener replaces its loop."""

import functools
import logging
import types
from typing import Any

import anyio

from redrive.adapters.frameworks.mcp.connection import (
    Channel,
    Connection,
    Listener,
    Stream,
    ask,
    is_agent,
    route_of,
    set_route,
)
from redrive.scheduler.patching.patch import Patch

_logger = logging.getLogger("mcp.client")


def adapt(package: Any, patch: Patch) -> None:
    cls = patch.get(patch.module("mcp.shared.jsonrpc_dispatcher"), "JSONRPCDispatcher")
    patch.need(cls, "on_stream_exception", "_closed")
    patch.need_parameters(cls.__init__, "read_stream")
    patch.need_parameters(patch.get(cls, "run"), "on_notify_intercept", "task_status")
    patch.wrap(cls, "__init__", _noting_stream)
    patch.wrap(cls, "run", _listening)
    for name in ("send_raw_request", "notify"):
        patch.need_parameters(patch.get(cls, name), "method", "params", "opts")
        patch.wrap(cls, name, _as_call)


def _noting_stream(init: Any) -> Any:
    def __init__(dispatcher: Any, read_stream: Any, *args: Any, **kwargs: Any) -> None:
        init(dispatcher, read_stream, *args, **kwargs)
        dispatcher._redrive_stream = read_stream

    return __init__


def _listening(run: Any) -> Any:
    async def running(
        dispatcher: Any,
        on_request: Any,
        on_notify: Any,
        on_notify_intercept: Any = None,
        *,
        task_status: Any = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        stream = getattr(dispatcher, "_redrive_stream", None)
        if not (is_agent() and isinstance(stream, Stream)):
            set_route(dispatcher, Channel.without_connection())
            await run(dispatcher, on_request, on_notify, on_notify_intercept, task_status=task_status)
            return
        loop = _Loop(stream.connection, dispatcher, on_request, on_notify, on_notify_intercept)
        set_route(dispatcher, Channel(loop))
        try:
            await loop.listen(run, task_status)
        finally:
            # Clients look at this to tell whether the server has gone.
            dispatcher._closed = True

    return running


def _as_call(send: Any) -> Any:
    async def sending(dispatcher: Any, method: str, params: Any, opts: Any = None, **more: Any) -> Any:
        route = route_of(dispatcher)
        call = route.begin(method, params)
        if call is None:
            return await send(dispatcher, method, params, opts, **more)
        listener = None if call.inner else route.listener
        if listener and opts and opts.get("on_progress"):
            opts = {**opts, "on_progress": listener.relayed(opts["on_progress"])}

        async def body() -> Any:
            answer = await send(dispatcher, method, params, opts, **more)
            if listener:
                # The answer must not be lost meanwhile.
                with anyio.CancelScope(shield=True):
                    await listener.inbox.drained()
            return answer

        return await call.aask(body)

    return sending


class _Loop(Listener):
    """The agent's message loop. Like the dispatcher's own, it starts a task for each callback."""

    def __init__(
        self, connection: Connection, dispatcher: Any, on_request: Any, on_notify: Any, intercept: Any
    ) -> None:
        super().__init__(connection)
        self._dispatcher, self._on_error = dispatcher, dispatcher.on_stream_exception
        self._on_request, self._on_notify, self._intercept = on_request, on_notify, intercept

    async def listen(self, run: Any, task_status: Any) -> None:
        try:
            take = await self.start(functools.partial(self._receive, run))
            task_status.started()
            async with anyio.create_task_group() as group:
                while chunk := await take():
                    kind, *message = chunk.value
                    if not (kind == "notification" and self._intercept and self._intercept(*message)):
                        group.start_soon(self.mcp_callback, kind, message)
                group.cancel_scope.cancel()
        finally:
            self.inbox.stop()

    async def _receive(self, run: Any) -> None:
        """Runs the real dispatcher, as the world."""

        async def on_error(error: Exception) -> None:
            self.inbox.put("error", error)

        async def on_request(context: Any, method: str, params: Any) -> Any:
            return await self.inbox.request(context.request_id, method, params)

        def intercept(method: str, params: Any) -> bool:
            self.inbox.put("notification", method, params)
            return True

        self._dispatcher.on_stream_exception = on_error
        status = types.SimpleNamespace(started=self.inbox.wake)
        await run(self._dispatcher, on_request, None, intercept, task_status=status)

    async def mcp_callback(self, kind: str, message: list[Any]) -> None:
        try:
            if kind == "request":
                await self._answer(*message)
            elif kind == "progress":
                await self.report_progress(*message)
            elif kind == "notification":
                await self._on_notify(None, *message)
            elif self._on_error:
                await self._on_error(*message)
        except Exception:
            # The dispatcher, too, lets no callback end the session.
            _logger.exception("A callback for an MCP %s failed", kind)

    async def _answer(self, number: int, id: Any, method: str, params: Any) -> None:
        try:
            outcome = await self._on_request(types.SimpleNamespace(request_id=id), method, params)
        except Exception as error:
            outcome = error
        await ask(
            f"reply to {method}", functools.partial(self.inbox.reply, number, outcome), {"reply": outcome}
        )
