"""Makes a channel's states calls. A channel connects only when it is used, so a replay's never does."""

import functools
import logging
import queue
import threading
from collections.abc import Callable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.libraries.grpc import rpc
from redrive.adapters.proxies import leak
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as

_SUBSCRIPTIONS = "_redrive_subscriptions"


def _request(name: str, **args: Any) -> seams.Request:
    return seams.Request("rpc", f"grpc {name}", "read", args)


def serving(make_server: Any) -> Any:
    def server(*args: Any, **kwargs: Any) -> Any:
        if seams.agents_run():
            leak(
                "serving gRPC",
                "start the server without redrive, and record each request with redrive.record",
            )
        return make_server(*args, **kwargs)

    return server


class _Subscription:
    """Gives a callback each state of a channel, on a thread of the agent's."""

    def __init__(self, channel: Any, callback: Callable[[Any], object], try_to_connect: Any) -> None:
        self.callback, self._channel, self._try_to_connect = callback, channel, try_to_connect
        self._states: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._has_begun = self._has_ended = False

    def deliver_states(self) -> None:
        state = None
        while not self._has_ended:
            request = _request("connectivity", after=state and state.name)
            state = seams.ask(request, self._next) if seams.agents_run() else self._next()
            if state is None or self._has_ended:
                return
            try:
                self.callback(state)
            except Exception:
                logging.getLogger("grpc._channel").exception(
                    "Exception calling channel subscription callback!"
                )

    def _next(self) -> Any:
        if not self._has_begun:
            self._has_begun = True
            self._channel.subscribe(self._states.put, self._try_to_connect)
        state = self._states.get()
        if self._has_ended:
            self._channel.unsubscribe(self._states.put)
        return state

    def end(self) -> None:
        self._has_ended = True
        vars(self._channel)[_SUBSCRIPTIONS].remove(self)
        with acting_as(None):
            self._channel.unsubscribe(self._states.put)
            self._states.put(None)


def _subscribing(original: Any) -> Any:
    def subscribe(channel: Any, callback: Any, try_to_connect: Any = None) -> None:
        if not rpc.is_the_agents():
            return original(channel, callback, try_to_connect)  # type: ignore[no-any-return]
        subscription = _Subscription(channel, callback, try_to_connect)
        vars(channel).setdefault(_SUBSCRIPTIONS, []).append(subscription)
        threading.Thread(target=subscription.deliver_states, daemon=True).start()

    return subscribe


def _unsubscribing(original: Any) -> Any:
    def unsubscribe(channel: Any, callback: Any) -> None:
        for subscription in list(vars(channel).get(_SUBSCRIPTIONS, ())):
            if subscription.callback == callback:
                return subscription.end()  # type: ignore[no-any-return]
        seams.as_world(original)(channel, callback)

    return unsubscribe


def _closing(original: Any) -> Any:
    def close(channel: Any, *args: Any) -> Any:
        for subscription in list(vars(channel).get(_SUBSCRIPTIONS, ())):
            subscription.end()
        closing = functools.partial(original, channel, *args)
        if not seams.agents_run():
            return closing()
        # It waits for gRPC's own threads to end what is under way. A replay's channel has nothing to end.
        return seams.ask(_request("close"), closing, unpack=lambda _: seams.as_world(closing)())

    return close


def adapt_blocking(cls: Any, patch: Patch) -> None:
    # One with call credentials registers an exit handler, which may sleep until the core has let go of them.
    patch.wrap(cls, "__init__", seams.as_world)
    patch.wrap(cls, "subscribe", _subscribing)
    patch.wrap(cls, "unsubscribe", _unsubscribing)
    for name in ("close", "__exit__"):
        patch.wrap(cls, name, _closing)


def _describe(name: str, channel: Any, *args: Any, **kwargs: Any) -> seams.Request:
    return _request(name, **({"args": list(args)} if args else {}), **kwargs)


def _unless_sealed(method: Any) -> Any:
    def get_state(channel: Any, try_to_connect: bool = False) -> Any:
        if try_to_connect:
            rpc.is_the_agents()
        return method(channel, try_to_connect)

    return get_state


def adapt_aio(cls: Any, patch: Patch) -> None:
    # The first one starts a thread, which wakes the loop through a socket.
    patch.wrap(cls, "__init__", seams.as_world)
    patch.wrap(cls, "get_state", _unless_sealed)
    for name in ("get_state", "wait_for_state_change", "channel_ready"):
        seams.capture(patch, cls, name, functools.partial(_describe, name), at_once=True)
