"""Adapts `grpc.aio`.

The agent gets gRPC's own call objects, whose tasks, iterators and cancellation are agent code. Each has a
`_CallContext` where its native call would be.
"""

import asyncio
import functools
import inspect
import itertools
import time
import types
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import grpc  # type: ignore[import-untyped]
from grpc._cython import cygrpc  # type: ignore[import-untyped]
from grpc.aio import AioRpcError, Metadata, _call  # type: ignore[import-untyped]

from redrive.adapters import seams
from redrive.adapters.libraries.grpc import connectivity, messages, rpc
from redrive.adapters.libraries.grpc.rpc import News
from redrive.scheduler.patching.patch import DoesNotFit, Patch
from redrive.scheduler.task import acting_as

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_AGE = "_redrive_age"
_ages = itertools.count()


def _broken(details: str) -> Any:
    return AioRpcError(grpc.StatusCode.UNAVAILABLE, Metadata(), Metadata(), details)


def _status_news(code: Any, status: Any, initial_metadata: Any) -> News:
    """`status` is the core's, or an `AioRpcError`."""
    return {
        "code": code,
        "details": status.details(),
        "initial_metadata": tuple(initial_metadata or ()),
        "trailing_metadata": tuple(status.trailing_metadata() or ()),
        "debug_error_string": status.debug_error_string(),
    }


class _CallContext(rpc.RpcContext):
    """Stands in for the native call, with the same methods. It knows only what calls have told the agent."""

    def __init__(self, channel: Any, deserializer: Any) -> None:
        self._channel, self._deserializer = channel, deserializer
        self._status: Any = None
        self._initial_metadata: Any = None
        self._is_cancelled = self._is_brief = False
        self._waiters: list[asyncio.Future[None]] = []
        self._callbacks: list[Callable[[], object]] = []

    def call(self, method: bytes, deadline: float | None, *more: Any) -> "_CallContext":
        """The native channel's method."""
        super().__init__(method, self._deserializer, deadline, _broken)
        self._make = functools.partial(self._channel.call, method, deadline, *more)
        # A closed channel has the words for that.
        return self._make() if self._channel.closed() else self

    def keep(self, owner: Any) -> None:
        self._kept = owner

    def serialize(self, serializer: Callable[[Any], Any], message: Any) -> Any:
        self.request_class = messages.message_class(type(message))
        return serializer(message)

    # What the agent knows

    def __repr__(self) -> str:
        if not (status := self._status):
            return "<_AioCall object>"
        parts = _CODES[status.code()], status.details(), status.debug_error_string()
        form = _call._OK_CALL_REPRESENTATION if self._is_brief else _call._NON_OK_CALL_REPRESENTATION
        return str(form.format("_AioCall", *parts))

    def done(self) -> bool:
        return self._status is not None

    def is_ok(self) -> bool:
        return self.done() and _CODES[self._status.code()] is grpc.StatusCode.OK

    def cancelled(self) -> bool:
        return self.done() and _CODES[self._status.code()] is grpc.StatusCode.CANCELLED

    def is_locally_cancelled(self) -> bool:
        return self._is_cancelled

    def time_remaining(self) -> float | None:
        return None if self.deadline is None else max(0, self.deadline - time.time())

    def add_done_callback(self, callback: Callable[[], object]) -> None:
        if self.done():
            callback()
        else:
            self._callbacks.append(callback)

    async def status(self) -> Any:
        await self._until(self.done)
        return self._status

    async def initial_metadata(self) -> Any:
        await self._until(lambda: self._initial_metadata is not None)
        return self._initial_metadata

    async def _until(self, is_so: Callable[[], bool]) -> None:
        while not is_so():
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def _learn(self, news: News) -> None:
        if self._initial_metadata is None:
            self._initial_metadata = news.get("initial_metadata", () if "code" in news else None)
        callbacks = []
        if "code" in news and not self.done():
            self.secure_end()
            self._is_brief = news.get("brief", False)
            parts = (news.get(name) for name in ("details", "trailing_metadata", "debug_error_string"))
            self._status = cygrpc.AioRpcStatus(news["code"].value[0], *parts)
            callbacks, self._callbacks = self._callbacks, []
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
        for callback in callbacks:
            callback()

    # What the agent decides. A finalizer may do so, and so these are no calls.

    def cancel(self, details: str) -> None:
        self._is_cancelled = True
        self._end("cancel", details, {"code": grpc.StatusCode.CANCELLED, "details": details})

    def set_internal_error(self, text: str) -> None:
        status = {"code": grpc.StatusCode.INTERNAL, "details": "Internal error from Core"}
        self._end("set_internal_error", text, status | {"trailing_metadata": (), "debug_error_string": text})

    def _end(self, method: str, text: str, news: News) -> None:
        if self._real is not None and not self._real.done():
            with acting_as(None):
                getattr(self._real, method)(text)
        self._learn(news)

    # What takes the world

    async def _ask(self, request: seams.Request, body: Callable[[], Awaitable[News]]) -> News:
        async def noting_cancellation() -> News:
            news = await body()
            return {"cancelled": True} if self.real.is_locally_cancelled() else news

        try:
            if not seams.agents_run():
                return await noting_cancellation()
            news: News = await seams.aask(request, noting_cancellation, self.pack, self.unpack)
        except AioRpcError as error:
            return _status_news(error.code(), error, error.initial_metadata())
        if news.get("cancelled"):
            # In another order, this answer may come before its cause.
            await self._until(self.done)
        return news

    async def _hear(self, request: seams.Request, body: Callable[[], Awaitable[News]]) -> Any:
        news = await self._ask(request, body)
        await self._until(lambda: self.done() or self.answered >= news.get("after", 0))
        self._learn(news)
        return news.get("message")

    def _ending(self) -> News:
        """The real call's status, if it has one yet."""
        if (status := self.real._status) is None:
            return {}
        code = _CODES.get(status.code(), grpc.StatusCode.UNKNOWN)
        news = _status_news(code, status, self.real._initial_metadata)
        if "debug_error_string" not in repr(self.real):  # It depends on how gRPC was compiled.
            news["brief"] = True
        return news | ({"after": self.begun} if self.begun else {})

    async def unary_unary(self, request: bytes, metadata: Any, *more: Any) -> Any:
        async def body() -> News:
            real = self._real = self._make()
            message = await real.unary_unary(request, metadata, *more)
            if not real.is_ok():
                raise _call._create_rpc_error(real._initial_metadata, real._status)
            return {"message": message, **self._ending()}

        return await self._hear(self.opening(metadata, request, is_stream=False), body)

    async def _open(self, opening: seams.Request, start: Callable[[Any, Any], Awaitable[Any]]) -> None:
        """`start` is passed the real call, and a function to call once its metadata is on the way."""

        async def body() -> News:
            self._real, is_sent = self._make(), asyncio.Event()
            self._work = asyncio.ensure_future(start(self._real, is_sent.set))
            self._work.add_done_callback(lambda _: is_sent.set())
            await is_sent.wait()
            message = {"message": self._work.result()} if self._work.done() else {}
            return {"stream": self.stream, **message, **self._ending()}

        self._early_response = await self._hear(opening, body)

    async def _await_metadata(self) -> None:
        async def body() -> News:
            return {"initial_metadata": await self.real.initial_metadata()}

        if self._initial_metadata is None:
            await self._hear(self.following("initial_metadata", "read"), body)

    async def _await_status(self) -> Any:
        async def body() -> News:
            await self.real.status()
            await asyncio.wait([self._work])
            return {"message": self._work.result(), **self._ending()}

        if self.done():
            return self._early_response
        return await self._hear(self.following("status", "read"), body)

    async def _begin_responses(self) -> None:
        self._watcher = asyncio.ensure_future(self._await_status())
        await self._await_metadata()

    async def initiate_unary_stream(self, request: bytes, metadata: Any, *more: Any) -> None:
        async def start(real: Any, on_sent: Any) -> None:
            on_sent()
            await real.initiate_unary_stream(request, metadata, *more)

        await self._open(self.opening(metadata, request, is_stream=True), start)
        await self._begin_responses()

    async def initiate_stream_stream(self, metadata: Any, on_sent: Callable[[], None], *more: Any) -> None:
        opening = self.opening(metadata, is_stream=True)
        await self._open(opening, lambda real, notify: real.initiate_stream_stream(metadata, notify, *more))
        on_sent()
        await self._begin_responses()

    async def stream_unary(self, metadata: Any, on_sent: Callable[[], None], *more: Any) -> Any:
        opening = self.opening(metadata, is_stream=True)
        await self._open(opening, lambda real, notify: real.stream_unary(metadata, notify, *more))
        on_sent()
        await self._await_metadata()
        return await self._await_status()

    async def receive_serialized_message(self) -> Any:
        async def body() -> News:
            self.begun = self.asked
            message = await self.real.receive_serialized_message()
            return {} if message is cygrpc.EOF else {"message": message}

        if self.done():
            return cygrpc.EOF
        news: News = {}
        try:
            news = await self._ask(self.receiving(), body)
        finally:
            self.answered += 1
            self._learn(news)
        return news.get("message", cygrpc.EOF)

    async def send_serialized_message(self, message: bytes) -> None:
        await self._send(self.sending(message), lambda real: real.send_serialized_message(message))

    async def send_receive_close(self) -> None:
        await self._send(self.following("done_writing", "write"), lambda real: real.send_receive_close())

    async def _send(self, request: seams.Request, send: Callable[[Any], Awaitable[None]]) -> None:
        async def body() -> News:
            """The agent may not have heard yet that the call has ended."""
            if not self.real.done():
                await send(self.real)
            return {}

        await self._hear(request, body)


def _with_context(init: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(init)

    def __init__(*args: Any, **kwargs: Any) -> None:
        if not rpc.is_the_agents():
            return init(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        context = given["channel"] = _CallContext(given["channel"], given["response_deserializer"])
        if serializer := given["request_serializer"]:
            given["request_serializer"] = functools.partial(context.serialize, serializer)
        init(**given)

    return __init__


def _keeping_its_channel(make: Callable[..., Any]) -> Callable[..., Any]:
    """The real call is made later than gRPC would make it, and a channel that is dropped closes."""

    def __call__(method: Any, *args: Any, **kwargs: Any) -> Any:
        call = make(method, *args, **kwargs)
        if type(context := vars(call).get("_cython_call")) is _CallContext:
            context.keep(method)
        return call

    return __call__


class _OldestFirst(weakref.WeakSet[Any]):
    """A channel's calls, which it cancels as it closes. A set would have them in the order of addresses."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=lambda call: vars(call).get(_AGE, -1)))


def _in_order(register: Any) -> Any:
    def _register_call(channel: Any, call: Any) -> None:
        vars(call)[_AGE] = next(_ages)
        channel._active_calls.__class__ = _OldestFirst
        register(channel, call)

    return _register_call


def adapt(module: types.ModuleType, patch: Patch) -> None:
    channels = patch.module("grpc.aio._channel")
    channel = channels.Channel
    forms = "_OK_CALL_REPRESENTATION", "_NON_OK_CALL_REPRESENTATION"
    patch.need(patch.module("grpc.aio._call"), "_create_rpc_error", *forms)
    native = patch.get(cygrpc, "_AioCall")
    if not {"_status", "_initial_metadata"} <= vars(native).keys():
        raise DoesNotFit("the native call of grpc.aio keeps its status elsewhere")
    # A release that gives the native call another method would use it on ours.
    patch.need(_CallContext, *(name for name in vars(native) if not name.startswith("_")))
    for shape in ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream"):
        cls = patch.get(_call, f"{shape}Call")
        patch.need_parameters(cls.__init__, "channel", "request_serializer", "response_deserializer")
        patch.wrap(cls, "__init__", _with_context)
        patch.wrap(patch.get(channels, f"{shape}MultiCallable"), "__call__", _keeping_its_channel)
    if patch.has(channel, "_register_call", since="1.86"):
        patch.need(channel, "_active_calls")
        patch.wrap(channel, "_register_call", _in_order)
    seams.register_type(
        patch, Metadata, rpc.metadata_as_data, lambda rows: Metadata(*rpc.metadata_from_data(rows))
    )
    patch.wrap(module, "server", connectivity.serving)
    connectivity.adapt_aio(channel, patch)
