"""Adapts gRPC's blocking client.

The agent gets gRPC's own call objects, with a `_CallContext` where the native call would be. What it learns
through calls is put in their state, which their own methods then read. As in gRPC, a thread takes the
requests from an iterator, and another runs callbacks. Here those threads are the agent's.
"""

import contextlib
import copy
import functools
import inspect
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc  # type: ignore[import-untyped]
from grpc import _channel, _common
from grpc._cython import cygrpc  # type: ignore[import-untyped]

from redrive.adapters import seams
from redrive.adapters.libraries.grpc import connectivity, credentials, messages, rpc
from redrive.adapters.libraries.grpc.rpc import News
from redrive.adapters.proxies import leak
from redrive.engine.run import isolation
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as

_STATUS = ("code", "details", "initial_metadata", "trailing_metadata", "debug_error_string")
_END = object()


def _status_of(state: Any) -> News:
    with state.condition:
        status = {name: getattr(state, name) for name in _STATUS} if state.code is not None else {}
        return status | ({"cancelled": True} if state.cancelled else {})


def _new_state(news: News) -> Any:
    state = _channel._RPCState((), None, None, None, None)
    vars(state).update(news, callbacks=None if news else [])
    return state


def _error(code: Any, details: str) -> Any:
    return _channel._InactiveRpcError(_channel._RPCState((), (), (), code, details))


class _CallContext(rpc.RpcContext):
    """Stands in for the native call, and keeps the state that the agent sees."""

    def __init__(self, method: Any, timeout: float | None, *, has_one_response: bool) -> None:
        self.deserializer, self._serializer = method._response_deserializer, method._request_serializer
        broken = functools.partial(_error, grpc.StatusCode.UNAVAILABLE)
        super().__init__(method._method, self.deserializer, _channel._deadline(timeout), broken)
        self.state, self._has_one_response, self._is_watched = _new_state({}), has_one_response, False

    def serialized(self, message: Any) -> Any:
        self.request_class = messages.message_class(type(message))
        return _common.serialize(message, self._serializer)

    def ask(self, request: seams.Request, body: Callable[[], News], *, at_once: bool = False) -> News:
        """A tool may use the agent's call, and so may a thread that outlives the run."""
        if not seams.agents_run():
            return body()
        return seams.ask(request, body, self.pack, self.unpack, at_once=at_once)  # type: ignore[no-any-return]

    def learn(self, news: News) -> None:
        state = self.state
        with state.condition:
            state.condition.wait_for(lambda: state.code or self.answered >= news.get("after", 0))
            if state.initial_metadata is None:
                state.initial_metadata = news.get("initial_metadata")
            if state.code is None and "code" in news:
                self.secure_end()
                vars(state).update({name: news[name] for name in (*_STATUS, "cancelled") if name in news})
                if "message" in news:
                    state.response = self._deserialized(news["message"])
                state.callbacks = state.callbacks or None
                state.condition.notify_all()

    def _deserialized(self, raw: bytes) -> Any:
        if (response := _common.deserialize(raw, self.deserializer)) is None:
            self.state.code, self.state.details = (
                grpc.StatusCode.INTERNAL,
                "Exception deserializing response!",
            )
            self.state.trailing_metadata = self.state.trailing_metadata or ()
        return response

    def ending(self) -> News:
        """The real call's status, if it has one yet."""
        if news := _status_of(self.real._state):
            response = self.real._state.response if self._has_one_response else None
            news = news if response is None else {"message": response, **news}
            news |= {"after": self.begun} if self.begun else {}
        return news

    def call(self, start: Callable[[], Any], opening: seams.Request) -> None:
        def body() -> News:
            _, self._real = start()
            return self.ending()

        self.learn(self.ask(opening, body))

    def open(self, start: Callable[[], Any], opening: seams.Request) -> None:
        def body() -> News:
            self._real = start()
            return {"stream": self.stream}

        self.ask(opening, body, at_once=True)

    def await_status(self, timeout: float | None = None) -> None:
        def body() -> News:
            with contextlib.suppress(grpc.FutureTimeoutError, grpc.FutureCancelledError):
                self.real.exception(timeout)
            return self.ending()

        self._until_known("code", "status", "read", body)

    def poll(self) -> None:
        self._until_known("code", "poll", "read", self.ending, at_once=True)

    def await_metadata(self) -> None:
        def body() -> News:
            return {"initial_metadata": self.real.initial_metadata()}

        self._until_known("initial_metadata", "initial_metadata", "read", body)

    def stop(self) -> bool:
        def body() -> News:
            self.real.cancel()
            return self.ending()

        was_active = self.state.code is None
        self._until_known("code", "cancel", "write", body, at_once=True)
        return bool(was_active and self.state.cancelled)

    def cancel(self, code: Any, details: str) -> None:
        """Called by the finalizer of the agent's call object."""
        if self._real is not None:
            with acting_as(None):
                self._real.cancel()

    def _until_known(self, name: str, verb: str, effect: Any, body: Any, *, at_once: bool = False) -> None:
        if getattr(self.state, name) is None:
            self.learn(self._or_broken(self.following(verb, effect), body, at_once=at_once))

    def _or_broken(self, request: seams.Request, body: Callable[[], News], *, at_once: bool = False) -> News:
        try:
            return self.ask(request, body, at_once=at_once)
        except _channel._InactiveRpcError as injected:
            return _status_of(injected._state)

    def receive(self) -> Any:
        """The next response, or None once the state has the status."""

        def body() -> News:
            self.begun = self.asked
            with contextlib.suppress(StopIteration, grpc.RpcError):
                return {"message": next(self.real)}
            return _status_of(self.real._state)

        if self.state.code is not None:
            return None
        try:
            news = self._or_broken(self.receiving(), body)
        finally:
            with self.state.condition:
                self.answered += 1
                self.state.condition.notify_all()
        if "message" not in news:
            return self.learn(news)
        if (response := self._deserialized(news["message"])) is None:
            self.cancel(None, "")
        return response

    def send_requests(self, requests: Iterator[Any], outbox: "_Outbox") -> None:
        def send(request: seams.Request, item: Any, *, is_last: bool) -> bool:
            def body() -> News:
                return {"is_open": outbox.put(self.real, item, is_last=is_last)}

            if self.state.code is not None:
                return False
            self.learn(news := self._or_broken(request, body, at_once=is_last))
            return bool(news.get("is_open"))

        while True:
            try:
                raw = self.serialized(next(requests))
            except Exception as error:
                is_end = isinstance(error, StopIteration)
                request = self.following("done_writing" if is_end else "abort", "write")
                send(request, _END if is_end else error, is_last=True)
                return
            if not send(self.sending(raw), raw, is_last=raw is None):
                return

    def watch(self) -> None:
        """Starts the thread that runs the callbacks, if there are any."""
        if self.state.callbacks and not self._is_watched:
            self._is_watched = True
            threading.Thread(target=self.run_callbacks, daemon=True).start()

    def run_callbacks(self) -> None:
        self.await_status()
        with self.state.condition:
            callbacks, self.state.callbacks = self.state.callbacks, None
        for callback in callbacks:
            try:
                callback()
            except Exception as error:
                logging.getLogger(_channel.__name__).error("Exception in callback %r: %r", callback, error)


class _Outbox:
    """The real call's iterator of requests. It gives gRPC what the agent's gave or raised."""

    def __init__(self) -> None:
        self._items: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._receipts: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def start(self, method: Callable[..., Any]) -> Any:
        real = method(self._requests())
        if not real.add_callback(self._end):
            self._end()
        return real

    def _requests(self) -> Iterator[Any]:
        while (item := self._items.get()) is not _END:
            if isinstance(item, Exception):
                raise item
            yield item
            self._receipts.put(True)

    def _end(self) -> None:
        self._receipts.put(False)
        self._items.put(_END)

    def put(self, real: Any, item: Any, *, is_last: bool) -> bool:
        """Waits until gRPC has sent the item, and says whether it takes another."""
        self._items.put(item)
        return not is_last and self._receipts.get() and bool(real.is_active())


def _as_calls(shape: str, way: str, original: Any) -> Any:
    signature = inspect.signature(original)
    has_one_request, has_one_response = shape.startswith("Unary"), shape.endswith("Unary")
    waits = has_one_response and way != "future"

    def invoke(*args: Any, **kwargs: Any) -> Any:
        if not rpc.is_the_agents():
            return original(*args, **kwargs)
        try:
            (_, method), (_, request), *given = signature.bind(*args, **kwargs).arguments.items()
        except TypeError:
            # The method has the words for that.
            return original(*args, **kwargs)
        options = dict(given)
        context = _CallContext(method, options.get("timeout"), has_one_response=has_one_response)
        if isinstance(metadata := options.get("metadata"), Iterator):
            metadata = options["metadata"] = tuple(metadata)
        # Its twin deals in bytes, since serializers are agent code.
        twin = copy.copy(method)
        twin._request_serializer = twin._response_deserializer = None
        start = functools.partial(twin.future if has_one_response else twin, **options)
        if not has_one_request:
            outbox = _Outbox()
            context.open(functools.partial(outbox.start, start), context.opening(metadata, is_stream=True))
            threading.Thread(target=context.send_requests, args=(request, outbox), daemon=True).start()
        elif (raw := context.serialized(request)) is None:
            raise _error(grpc.StatusCode.INTERNAL, "Exception serializing request!")
        elif waits:
            call = functools.partial(twin.with_call, raw, **options)
            context.call(call, context.opening(metadata, raw, is_stream=False))
        else:
            context.open(functools.partial(start, raw), context.opening(metadata, raw, is_stream=True))
        deadline = None if waits else context.deadline
        result = _channel._MultiThreadedRendezvous(context.state, context, context.deserializer, deadline)
        if not waits:
            return result
        context.await_status()
        if context.state.code is not grpc.StatusCode.OK:
            raise _channel._InactiveRpcError(context.state)
        return (context.state.response, result) if way == "with_call" else context.state.response

    return invoke


def _for_contexts(use: Callable[..., Any], original: Any) -> Any:
    """Has a method of a call object go through `use`, which is also passed the original."""

    def method(call: Any, *args: Any, **kwargs: Any) -> Any:
        if type(context := call._call) is _CallContext:
            return use(context, original.__get__(call), *args, **kwargs)
        if seams.agents_run() and call._state.code is None:
            leak("using a gRPC call that a tool or an earlier run began", "begin it in the agent")
        return original(call, *args, **kwargs)

    return method


def _after(first: Callable[[_CallContext], None]) -> Callable[..., Any]:
    def use(context: _CallContext, original: Any) -> Any:
        first(context)
        return original()

    return use


def _outcome(context: _CallContext, original: Any, timeout: float | None = None) -> Any:
    context.await_status(timeout)
    if context.state.code is None:
        raise grpc.FutureTimeoutError
    return original()


def _watching(context: _CallContext, original: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    context.watch()
    return result


_USES: dict[str, Callable[..., Any]] = {
    "_next": lambda context, original: original() if (response := context.receive()) is None else response,
    "cancel": lambda context, original: context.stop(),
    "initial_metadata": _after(_CallContext.await_metadata),
    **dict.fromkeys(("code", "details", "trailing_metadata"), _after(_CallContext.await_status)),
    "debug_error_string": _after(_CallContext.await_status),
    **dict.fromkeys(("done", "running", "is_active"), _after(_CallContext.poll)),
    **dict.fromkeys(("result", "exception", "traceback"), _outcome),
    **dict.fromkeys(("add_callback", "add_done_callback"), _watching),
}


def _state_as_data(state: Any) -> News:
    """An `RpcError` is nothing but its state."""
    if not (status := _status_of(state)):
        raise TypeError("the call has not ended")
    return rpc.pack(status | {"response": state.response})


def _leaking(what: str, fix: str, original: Any) -> Any:
    def checked(*args: Any, **kwargs: Any) -> Any:
        leak(what, fix)
        isolation.refuse_if_sealed(what)
        return original(*args, **kwargs)

    return checked


def adapt(module: Any, patch: Patch) -> None:
    for name in ("_channel", "_common", "_cython.cygrpc"):
        patch.module(f"grpc.{name}")
    patch.need(_channel, "_RPCState", "_InactiveRpcError", "_deadline")
    patch.need(cygrpc, "_Metadatum")
    for shape in ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream"):
        cls = patch.get(_channel, f"_{shape}MultiCallable")
        patch.need(cls, "_method", "_request_serializer", "_response_deserializer")
        for way in ("__call__", "with_call", "future") if shape.endswith("Unary") else ("__call__",):
            patch.wrap(cls, way, functools.partial(_as_calls, shape, way))
    call = patch.get(_channel, "_MultiThreadedRendezvous")
    patch.need(call, "_call", "_state")
    for name, use in _USES.items():
        patch.wrap(call, name, functools.partial(_for_contexts, use))
    seams.register_type(patch, _channel._RPCState, _state_as_data, lambda data: _new_state(rpc.unpack(data)))
    leaking = functools.partial(_leaking, "a single-threaded gRPC stream", "drop that experimental option")
    patch.wrap(patch.get(_channel, "_SingleThreadedUnaryStreamMultiCallable"), "__call__", leaking)
    credentials.adapt(module, patch)
    patch.wrap(module, "server", connectivity.serving)
    connectivity.adapt_blocking(_channel.Channel, patch)
