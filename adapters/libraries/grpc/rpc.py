"""How a remote call is logged.

One with a single request and response that the agent waits for is one call. Any other begins with a call
that gives the stream a name. Each send, receive and wait for its status is then a call on that channel.

An answer is a dict with any of `message`, `initial_metadata`, and the parts of a status.
"""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import grpc  # type: ignore[import-untyped]
from grpc._cython import cygrpc  # type: ignore[import-untyped]

from redrive.adapters import seams
from redrive.adapters.http import headers
from redrive.adapters.libraries.grpc import messages
from redrive.adapters.proxies import leak
from redrive.engine.run import isolation
from redrive.engine.run.calls import Effect
from redrive.scheduler.task import acting_as, here

News = dict[str, Any]

# gRPC's own services, which only answer questions.
_STANDARD_READS = re.compile(r"grpc\.(health|reflection)\.\w+\.\w+/\w+")
_RICH_STATUS, _TRACING = "grpc-status-details-bin", ("grpc-trace-bin", "grpc-tags-bin")
_METADATA = ("initial_metadata", "trailing_metadata")


def is_the_agents() -> bool:
    """Whether this use of a channel is to be logged. Otherwise it goes to gRPC's core, if it may."""
    if seams.agents_run():
        return True
    # Only a run from before gRPC was captured has a task here.
    leak("a gRPC call")
    isolation.refuse_if_sealed("a gRPC call")
    return False


def metadata_as_data(metadata: Any) -> list[list[Any]]:
    rows = []
    for key, value in metadata or ():
        if key == _RICH_STATUS:
            rows.append([key, messages.as_data(messages.class_named("google.rpc.Status"), value)])
        elif isinstance(value, bytes):
            # Under its name, by which the scrubber knows a secret.
            rows.append([key, {key.removesuffix("-bin"): value}])
        else:
            rows += headers.marked([(key, value)])
    return rows


def metadata_from_data(rows: list[list[Any]]) -> tuple[Any, ...]:
    def value(key: str, *parts: Any) -> Any:
        if key == _RICH_STATUS:
            return messages.as_bytes(messages.class_named("google.rpc.Status"), parts[0])
        if type(parts[0]) is dict:
            return parts[0][key.removesuffix("-bin")]
        return headers.unmarked([[key, *parts]])[0][1]

    return tuple(cygrpc._Metadatum(row[0], value(*row)) for row in rows)


def pack(news: News, cls: Any = None) -> News:
    """`cls` is the class of its message."""
    converted = {name: metadata_as_data(news[name]) for name in _METADATA if news.get(name) is not None}
    converted |= {"message": messages.as_data(cls, news["message"])} if "message" in news else {}
    converted |= {"code": news["code"].name} if "code" in news else {}
    return {name: value for name, value in (news | converted).items() if value is not None}


def unpack(logged: News, cls: Any = None) -> News:
    converted: News = {name: metadata_from_data(logged[name]) for name in _METADATA if name in logged}
    converted |= {"message": messages.as_bytes(cls, logged["message"])} if "message" in logged else {}
    converted |= {"code": grpc.StatusCode[logged["code"]]} if "code" in logged else {}
    return logged | converted


class RpcContext:
    """One remote call. It has gRPC's own object for that call only if it really began."""

    _real: Any = None
    _is_open_write = False

    def __init__(
        self, method: bytes, deserializer: Any, deadline: float | None, broken: Callable[[str], Exception]
    ) -> None:
        self.deadline = deadline
        self._name, self._broken = method.decode(errors="replace").lstrip("/"), broken
        self._response_class = messages.message_class(getattr(deserializer, "__self__", None))
        self.request_class: Any = None
        self.stream: str | None = None
        # How many of the agent's receives have been made, have reached the real call, and have been answered.
        # A status says how many had reached it. In any order, the agent learns that status only after those.
        self.asked = self.begun = self.answered = 0

    def __del__(self, here: Any = here) -> None:
        """The real one's finalizer is the world's work. `here` may be gone from the module at exit."""
        if here.task:
            with acting_as(None):
                vars(self).clear()

    @property
    def real(self) -> Any:
        return isolation.refuse(f"the gRPC call {self._name}") if self._real is None else self._real

    def opening(self, metadata: Any, *request: Any, is_stream: bool) -> seams.Request:
        """The first call. A method that takes a stream of requests has no `request` yet."""
        is_safe = _STANDARD_READS.fullmatch(self._name) or messages.has_no_side_effects(self._name)
        args = {"request": messages.as_data(self.request_class, *request)} if request else {}
        # Not when it is, since a timeout is often what remains of another.
        args |= {} if self.deadline is None else {"has_deadline": True}
        details, run = None, seams.agents_run()
        # gRPC has the words for metadata that makes no sense.
        with contextlib.suppress(TypeError, ValueError), acting_as(None):
            if run and (pairs := headers.as_text(each for each in metadata or () if each[0] not in _TRACING)):
                details = {"metadata": headers.hide_in_request(run.secrets, pairs)}
                args |= {"metadata": kept} if (kept := headers.compared(pairs)) else {}
        self._is_open_write = is_stream and not is_safe
        if is_stream and run:
            self.stream = seams.connection_name(self._name)
        return self._request("", "read" if is_safe else "write", args)._replace(details=details)

    def secure_end(self) -> None:
        """Has a stream's status on disk, as a write's result is. Without it, a killed run could not go on."""
        if self._is_open_write and (run := seams.agents_run()):
            self._is_open_write = False
            with acting_as(None):
                run.commit_for_resume()

    def following(self, verb: str, effect: Effect, **args: Any) -> seams.Request:
        """The stream's name is part of the first answer, so in any order it leads to that one's others."""
        return self._request(verb, effect, {"stream": self.stream, **args})

    def sending(self, raw: Any) -> seams.Request:
        return self.following("send", "write", request=messages.as_data(self.request_class, raw))

    def receiving(self) -> seams.Request:
        self.asked += 1
        return self.following("receive", "read", number=self.asked)

    def _request(self, verb: str, effect: Effect, args: Any) -> seams.Request:
        channel = self.stream and f"{self._name} {self.stream}"
        name = f"{self._name} {verb}".rstrip()
        return seams.Request("rpc", name, effect, args, channel=channel, broken=self._broken)

    def pack(self, news: News) -> News:
        return pack(news, self._response_class)

    def unpack(self, logged: News) -> News:
        self.stream = logged.get("stream", self.stream)
        return unpack(logged, self._response_class)
