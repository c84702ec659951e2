"""Calls: how an adapter has something recorded that takes time, such as a tool or an HTTP request.

The adapter calls `begin` with the request, and then asks the `Call` for each answer with a *body*: a function
that would get that answer from the world. Whether the body runs is up to the run's source.
"""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal, Protocol

import attrs
import outcome

from redrive.engine.events import effects
from redrive.engine.events.call_keys import is_bookkeeping
from redrive.engine.events.wording import call_named
from redrive.engine.guard import client
from redrive.engine.run import isolation, tool_variables, unlogged_work
from redrive.engine.run.active_run import ActiveRun, run_of
from redrive.engine.run.answers import Answer, WithTraces
from redrive.engine.run.sites import nearest_site
from redrive.engine.run.source import Action, Performer, Source
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.streams.scanner import as_kind
from redrive.engine.values.by_type import IncomingObjects, LoggedState
from redrive.scheduler.baton import Waiter
from redrive.scheduler.preemption.overstays import CALL, pass_sync_point
from redrive.scheduler.runtimes.loop import Callback, Loop, cancellation_of, current_loop
from redrive.scheduler.task import Task, acting_as, here
from redrive.store import codec
from redrive.store.events import Encoded

Effect = Literal["read", "write"]
Body = Callable[[], Any]
AsyncBody = Callable[[], Awaitable[Any]]

# The call whose body is running. It counts only where no task of the agent is.
BODY: contextvars.ContextVar[Call | None] = contextvars.ContextVar("redrive.body", default=None)
# The types of call whose results the user's code makes. An adapter's are new each time.
_OF_THE_USER = ("tool", "model", "input")
_TEXTS = (str, bytes, bytearray, memoryview)
before_call: list[Callable[[], None]] = []
# By library: what does again, without the body, what one of a call's `traces` has logged.
follow_trace: dict[str, Callable[[ActiveRun, Any], None]] = {}


class Changes(Protocol):
    """What a body does to the agent's memory, which a replay must do without it."""

    def collect(self) -> Any:
        """Called as the world when the answer is admitted. Gives a value, or None if nothing changed."""

    def apply(self, changes: Any) -> None:
        """Called as the agent just before it gets the answer, when recording too: so set, never add.

        With a true attribute `at_admission`, it is called as the world, at the moment of `collect`.
        """


def current_body() -> Call | None:
    """The call whose body the calling code is part of."""
    return None if here.task else BODY.get()


def current_run() -> ActiveRun | None:
    """The run that the calling code is part of, as its agent or as the body of one of its calls."""
    if task := here.task:
        return run_of(task)
    outer = BODY.get()
    return outer.run if outer and not outer.run.scheduler.over else None


def begin(
    type: str,
    name: str,
    effect: Effect,
    args: Callable[[], Any],
    details: Any = None,
    *,
    is_safe: bool = False,
    channel: str | None = None,
    feeds: str | None = None,
) -> Call | None:
    """Logs a call, whose `args` a replay compares. None means that the caller is in no run.

    docs/format.md lists the types. A GET or a SELECT only looks like a read (`engine/events/effects.py`),
    unless `is_safe` says that it is known to change nothing. In another order, a call with a `channel` is
    answered only after those writes that came before its recorded answer which have, or feed, that channel.
    """
    task = here.task
    run = run_of(task) if task else current_run()
    if run is None:
        isolation.refuse_if_sealed(name)
        unlogged_work.called_outside(name, effect == "write")
        return None
    if task:
        pass_sync_point(CALL)
        run.raise_if_stopped()
    outer = None if task else BODY.get()
    owner = task or (outer and outer.task)
    assert owner
    here.task = None
    try:
        if task and client.is_supervised:
            run.heed_guard(task)
        if task:
            unlogged_work.note_if_on_a_hub(run)
        call = Call(run, owner, type, name, effect, args(), outer)
        call.is_safe, call.channel, call.feeds = is_safe, channel, feeds
        call.announce(outer.seq if outer else owner.step, details)
    finally:
        here.task = task
    return call


class Call:
    """One request of the agent's to the world. It is asked once, or for a stream once for each chunk.

    An `inner` call is made by another's body. It is logged, but no task of the agent's waits for it.
    """

    # Set from within the body, by an adapter: by library, what tells how the body left its objects.
    traces: dict[str, Callable[[], Any]] | None = None

    def __init__(
        self,
        run: ActiveRun,
        task: Task,
        type: str,
        name: str,
        effect: Effect,
        args: Any,
        outer: Call | None,
    ) -> None:
        # What a model call does besides asking, in words.
        self.also_does = effects.effect_of_model(name, args) if type == "model" else None
        self.effect: Effect = "write" if self.also_does else effect
        self.run, self.task, self.type = run, task, type
        self.inner, self._outer = outer is not None, outer
        # Set by the source, which then admits it by calling `deliver`.
        self.answer: Answer | None = None
        self.waiter: Waiter | Callback | None = None
        # The objects among its arguments that are logged by their state.
        self.seen: Sequence[LoggedState] = ()
        # Set by a replay, if it is only a further piece of what the recorded calls have sent.
        self.is_extra = False
        self.written = args if args.__class__ is TextPiece else None
        if self.written:
            args = self.written.for_the_log(self)
        self.args = run.encoder.to_show(args) if outer or is_bookkeeping(name) else self._compared(name, args)
        self._logged_args = self.args
        if self.written:
            self.args = self.written.to_compare(run) or self.args
        self.name = run.secrets.scrub_name(name) if type != "tool" else name
        self.ordinal = task.ordinal("inner call" if outer else "call", self.name)
        self.site = nearest_site(project_first=True, else_at=None if outer else task.started_at, skip=1)
        # Its event's number. A source that finds it in a log sets that.
        self.seq = -1
        self._performer: Performer[Call]
        self.finished = self.is_safe = False
        self.channel: str | None = None
        self.feeds: str | None = None
        self.changes: Changes | None = None
        self._variables_set: Encoded | None = None
        self.after_body: Callable[[], None] | None = None
        # Makes the error that this call's client raises when its connection breaks.
        self.broken: Callable[[str], Exception] | None = None
        # Whether its body runs. A source that mixes the log and the world settles that for each call.
        self.is_live: bool = outer.is_live if outer else run.source.is_live
        # The URL and the body to send, where the user has had an HTTP call changed on the wire.
        self.sent: tuple[str, bytes] | None = None
        # For a call that only ends on the agent's word: whether that has been given.
        self.may_end: Callable[[], bool] | None = None

    def _compared(self, name: str, args: Any) -> Encoded:
        encoded, self.seen = self.run.encoder.handed_over(
            args, self.task, f"given to {call_named(name)}", is_write=self.effect == "write"
        )
        if self.seen:
            self.run.encoder.by_type.calls.add(self)
        return encoded

    @property
    def outermost(self) -> Call:
        return self._outer.outermost if self._outer else self

    @property
    def is_guess(self) -> bool:
        """Whether it is only presumed to be a read, as a GET is. An inner call has its body's effect."""
        is_open_question = self.effect == "read" and not (self.is_safe or self.inner)
        return is_open_question and effects.is_guessed(self.type, self.name)

    @property
    def must_be_awaited(self) -> bool:
        """Whether `ask_at_once` is ruled out: a rerun performs no live call without waiting for it."""
        return self.is_live and not self.run.source.is_live

    def __str__(self) -> str:
        return call_named(self.name)

    def secure(self) -> None:
        """Has the log on disk before the body runs, as for a write, though this call is logged as a read."""
        if self.is_live:
            with acting_as(None):
                self.run.secure_write(self)

    def announce(self, parent: int | None, details: Any) -> None:
        """Has the source route the call, and logs it. A write is on disk when this returns."""
        run = self.run
        data = {
            "type": self.type,
            "name": self.name,
            "ordinal": self.ordinal,
            "effect": self.effect,
            "args": self._logged_args,
            "site": self.site.text,
        }
        if parent is not None:
            data["parent"] = parent
        if details is not None:
            data["details"] = run.encoder.to_show(details)
        if self.inner:
            data["inner"] = True
        if self.is_safe and effects.is_guessed(self.type, self.name):
            data["safe"] = True
        if self.channel:
            data["channel"] = self.channel
        elif self.feeds:
            data["feeds"] = self.feeds
        run.output.flush()
        for hook in before_call:
            hook()
        source: Source[ActiveRun, Call] = run.source  # type: ignore[assignment]
        self._performer, fields, on_logged = source.route(self, data)
        seq = run.streams.log("call", self.task.path, {**data, **fields} if fields else data, self)
        if self.seq < 0:
            self.seq = seq
        if self.effect == "write":
            run.secure_write(self)
        elif self.is_guess:
            # Its result can wait: with that lost the call is in doubt, and so is not made again.
            run.commit_for_resume()
        if self.effect == "write" and not self.inner:
            run.writes.add(self)
        if on_logged:
            on_logged()

    def ask(self, body: Body) -> Any:
        """Gives what `body` returned or raises what it raised, now or when recorded."""
        if self.is_extra:
            return None
        if self.inner or here.task is None:
            self._check_world_may_ask()
            return self._as_world(self.capture(body, for_agent=False))
        self.run.raise_if_stopped()
        waiter = self.waiter = Waiter(self, interruptible=False)
        with acting_as(None):
            work = self._performer.perform(self, body, False)
        if self.answer is None:
            waiter.wait(meanwhile=work)
        return self._take_answer().unwrap()

    def ask_at_once(self, body: Body) -> Any:
        """Like `ask`, for a body that is too brief to let anyone else run, such as a write to a file."""
        if self.inner or self.is_extra or here.task is None:
            return self.ask(body)
        pass_sync_point("body", to_body=True)
        self.run.raise_if_stopped()
        with acting_as(None):
            work = self._performer.perform(self, body, True)
        if self.answer is None:
            waiter = self.waiter = Waiter(self, interruptible=False)
            waiter.wait(meanwhile=work)
        return self._take_answer().unwrap()

    async def aask(self, body: AsyncBody) -> Any:
        task, loop = here.task, current_loop()
        if self.is_extra:
            return None
        if self.inner or task is None or loop is None:
            if task:
                self.run.leak(f"awaiting {self} on an unknown event loop", "use asyncio or trio")
            self._check_world_may_ask()
            with acting_as(None):
                return self._as_world(await self.acapture(body, None, for_agent=False))
        pass_sync_point("body", to_body=True)
        self.run.raise_if_stopped()
        waiter = self.waiter = loop.waiter(self)
        loop.own_current(None)
        try:
            answered = await self._performer.aperform(self, body, loop)
        finally:
            loop.own_current(task)
        if not answered and here.task:
            await waiter.wait()
        return self._take_answer().unwrap()

    def ask_later(self, body: Body, waiter: Callback) -> Action | None:
        """Asks with no task to wait: `waiter` is fired at the admission, and then takes what was `answered`.

        A live run gives an action that runs the body, for the world to call when the time has come.
        """
        self.run.raise_if_stopped()
        self.waiter = waiter
        with acting_as(None):
            return self._performer.perform(self, body, False)

    def answered(self) -> Any:
        return self._take_answer().unwrap()

    def close(self, body: Body) -> None:
        """Ends a stream early. This is no admission, since it may be the garbage collector that asks."""
        if self._closing():
            with acting_as(None):
                self._as_world(self.capture(body, for_agent=False), status="closed")

    async def aclose(self, body: AsyncBody) -> None:
        async def closing() -> None:
            self._as_world(await self.acapture(body, None, for_agent=False), status="closed")

        if self._closing():
            await aside(closing)

    def capture(self, body: Body, *, for_agent: bool = True) -> Answer:
        """Runs the body for real, and gives what it returned or raised."""
        context, token = contextvars.copy_context(), BODY.set(self)
        try:
            value = body()
        except BaseException as error:
            cancelled = error is cancellation_of(self.waiter)
            return self.run.encoder.raised(error, cancelled=cancelled, given=self._giving_error(for_agent))
        finally:
            self._leave_body(token, context)
        return self._returned(value, for_agent)

    async def acapture(self, body: AsyncBody, loop: Loop | None, *, for_agent: bool = True) -> Answer:
        context, token = contextvars.copy_context(), BODY.set(self)
        try:
            value = await body()
        except GeneratorExit:
            # The garbage collector is closing us, in a context that the token is not from.
            raise
        except BaseException as error:
            self._leave_body(token, context)
            cancelled = bool(loop and loop.is_cancellation(error))
            return self.run.encoder.raised(error, cancelled=cancelled, given=self._giving_error(for_agent))
        self._leave_body(token, context)
        return self._returned(value, for_agent)

    def _leave_body(self, token: contextvars.Token[Call | None], before: contextvars.Context) -> None:
        BODY.reset(token)
        if self.type in ("tool", "model") and not self.inner:
            # A stream that is being closed has no answer to carry them.
            self._variables_set = tool_variables.collect(
                self.run, self.task, self.name, before, is_logged=not self.finished
            )

    def _giving_error(self, for_agent: bool) -> IncomingObjects | None:
        return (
            IncomingObjects(self.run.encoder.by_type, f"the error from {self}", self.task)
            if for_agent
            else None
        )

    def _returned(self, value: Any, for_agent: bool) -> Answer:
        if self.type == "tool" and type(value) in (str, bytes):
            self.run.secrets.learn_answer(self.name, self.args, value)
        if not for_agent:
            return self.run.encoder.returned_to_world(value)
        answer = self.run.encoder.returned(value, self, self.task)
        if self.type not in _OF_THE_USER:
            answer.encoded = None
        return answer

    def collect_changes(self, answer: Answer) -> None:
        if self.seen:
            self.run.encoder.by_type.settle(self)
        if self.after_body:
            self.after_body()
        if self._variables_set:
            answer.fields["context"] = self._variables_set
        changes = answer.changes = self.changes.collect() if self.changes else None
        if self.traces:
            traces, self.traces = self.traces, None
            if told := {library: each for library, tell in traces.items() if (each := tell()) is not None}:
                changes = WithTraces(changes, told)
        if changes is not None:
            collected = self.run.encoder.returned(changes, f"the changes made by {self}")
            answer.fields["changes"] = collected.fields["value"]

    def event_for(self, answer: Answer) -> tuple[str, dict[str, Any]]:
        if answer.status == "chunk":
            return "chunk", {"call": self.seq, **answer.fields}
        return "result", {"call": self.seq, "status": answer.status, **answer.fields}

    def deliver(self) -> None:
        """Wakes the task that waits for `answer`, which has been admitted."""
        if self.waiter and self.answer:
            # A busy agent takes other steps before this task's turn, which applying must not undo.
            if self.changes and getattr(self.changes, "at_admission", False) and self.answer.changes:
                changes, self.answer.changes = self.answer.changes, None
                self.changes.apply(changes)
            self.waiter.fire(self.answer.error)

    def _take_answer(self) -> Answer:
        answer, self.answer, self.waiter = self.answer, None, None
        assert answer
        self.finished = answer.status != "chunk"
        if self.finished:
            self.seen = ()
        if self.is_live and (answer.encoded or self.run.shared.newest):
            with acting_as(None):
                self.run.shared.note(self.task, self, answer)
        if self.changes and answer.changes is not None:
            self.changes.apply(answer.changes)
        if answer.traces:
            with acting_as(None):
                for library in answer.traces.keys() & follow_trace.keys():
                    follow_trace[library](self.run, answer.traces[library])
        if answer.context:
            tool_variables.set_again(answer.context)
        return answer

    def _closing(self) -> bool:
        was_open, self.finished = not self.finished and self.waiter is None, True
        return was_open and self.is_live

    def _check_world_may_ask(self) -> None:
        if not self.is_live:
            isolation.refuse(self.name)

    def _as_world(self, answer: Answer, status: str | None = None) -> Any:
        """Logs an answer that no task of the agent waits for, and so is not admitted."""
        self.finished = answer.status != "chunk"
        kind, data = self.event_for(answer)
        data |= {"inner": True, "status": status} if status else {"inner": True}
        self.run.log_answer(kind, self.task, data, durable=self.effect == "write")
        return answer.unwrap()


class UnloggedCall(Call):
    """Stands in for a call that is kept out of the log. The agent stands still while its body runs.

    A run that follows a log gets the `canned` answers instead. An answer of None is the last.
    """

    def __init__(self, run: ActiveRun, canned: Iterable[Any]) -> None:
        self.run, self.finished, self.sent = run, False, None
        self.seq, self.name, self.effect, self.broken = -1, "", "read", None
        self.is_live = run.source.is_live
        self._canned = iter(canned)

    def ask(self, body: Body) -> Any:
        self.finished = True
        with acting_as(None):
            answer = self.run.only_live(body, self._canned.__next__)
        self.finished = answer is None
        return answer

    async def aask(self, body: AsyncBody) -> Any:
        if not self.run.source.is_live:
            return self.ask(body)
        outcomes: list[outcome.Outcome[Any]] = []

        async def perform() -> None:
            outcomes.append(await outcome.acapture(body))

        self.finished = True
        await aside(perform)
        answer = outcomes.pop().unwrap()
        self.finished = answer is None
        return answer

    def close(self, body: Body) -> None:
        if not self.finished:
            self.ask(body)
        self.finished = True

    async def aclose(self, body: AsyncBody) -> None:
        if not self.finished:
            await self.aask(body)
        self.finished = True


async def aside(body: Callable[[], Awaitable[None]]) -> None:
    """Awaits the world's housekeeping, which a replay may have none of."""
    if here.task and (loop := current_loop()):
        await loop.aside(body)
    else:
        await body()


@attrs.define
class TextPiece:
    """The arguments of a call that sends one piece of a longer text, as a write to a pipe does."""

    stream: LoggedStream
    args: dict[str, Any]
    is_last: bool = False

    @property
    def data(self) -> bytes:
        return b"".join(pieces_in(self.args))

    def for_the_log(self, call: Call) -> Any:
        pieces = pieces_in(self.args)
        # The agent may fill the same buffer again.
        args = self.args = _with_pieces(self.args, pieces)

        def fields(texts: list[bytes]) -> dict[str, Any]:
            return {"args": _with_pieces(args, texts)}

        return fields(self.stream.feed(call, pieces, fields, is_last=self.is_last))["args"]

    def to_compare(self, run: ActiveRun) -> Encoded | None:
        """The whole arguments, if the log's lack an end that may begin a secret."""
        if not (self.stream.is_packed or (self.stream.draft and self.stream.draft.is_short)):
            return None
        # A copy, which may learn the first half of a key as if it were all.
        return run.secrets.copy().scrub(codec.encode(self.args, lenient=True))


def pieces_in(value: Any) -> list[bytes]:
    if isinstance(value, _TEXTS):
        return [to_bytes(value)]
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    return [piece for item in items for piece in pieces_in(item)]


def _with_pieces(args: dict[str, Any], pieces: list[bytes]) -> Any:
    rest = iter(pieces)

    def changed(value: Any) -> Any:
        if isinstance(value, _TEXTS):
            return as_kind(next(kind for kind in _TEXTS if isinstance(value, kind)), next(rest))
        if type(value) is dict:
            return {key: changed(item) for key, item in value.items()}
        return type(value)(map(changed, value)) if type(value) in (list, tuple) else value

    return changed(args)
