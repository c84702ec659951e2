"""Answers questions about variables, in a fork of the re-drive that is thrown away at the next move.

So an expression may change anything, crash or never end, and the re-drive stays as it was.
"""

import builtins
import contextlib
import inspect
import io
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from redrive.engine.debug import evaluation, watches
from redrive.engine.debug.evaluation import Evaluator
from redrive.engine.debug.positions import ExpressionError
from redrive.engine.debug.rendering import render
from redrive.engine.debug.stacks import LiveFrame, Scope, TaskStacks
from redrive.engine.guard import notices
from redrive.engine.guard.client import Kind
from redrive.engine.logs import history
from redrive.engine.processes.child import exact_copy
from redrive.scheduler.task import acting_as
from redrive.store import codec
from redrive.store.events import CallEvent, Encoded, Event

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def names_for(event: Event, call: Event | None) -> dict[str, Any]:
    """What an expression may use where the frame has no such name: `event`, and its call's arguments."""
    args = codec.decode(call.args) if isinstance(call, CallEvent) else None
    names = dict(args) if isinstance(args, dict) else {}
    names["event"] = history.Event(event.seq, event.kind, event.task, event.time, event.data)
    return {name: value for name, value in names.items() if not hasattr(builtins, str(name))}


class Inspector:
    """The re-drive's handle on that fork."""

    def __init__(self, stacks: TaskStacks, evaluator: Evaluator, session: Connection, events: Any) -> None:
        """`events` are the arguments for `names_for`."""
        self._session = session
        self._frames = list(stacks.all_frames())
        answers = _Answers([live.scope() for live in self._frames], evaluator, events)
        self._child = exact_copy(lambda pipe: answers.serve(pipe, session))

    @property
    def is_open(self) -> bool:
        return not self._child.pipe.closed

    def ask(self, question: str, about: LiveFrame, *args: Any) -> Any:
        """Returns the answer or an `ExpressionError`. A message from the session meanwhile means Ctrl-C."""
        at = next(at for at, live in enumerate(self._frames) if live.frame is about.frame)
        why = "It was interrupted."
        try:
            self._child.pipe.send((question, at, args))
            if self._session not in wait([self._child.pipe, self._session]):
                return self._child.pipe.recv()
        except (EOFError, ConnectionError):
            why = "It ended the process that it ran in. The run is as it was."
        self.close()
        return ExpressionError(why)

    def close(self) -> None:
        self._child.close()


class _Answers:
    """Runs in the fork. The question NAME is answered by the method NAME."""

    def __init__(self, scopes: list[Scope], evaluator: Evaluator, events: Any) -> None:
        self._scopes, self._evaluator, self._events = scopes, evaluator, events
        self._namespaces: dict[Scope, dict[str, Any]] = {}

    def serve(self, pipe: Connection, session: Connection) -> None:
        session.close()
        sys.settrace(None)
        notices.begin_drive(as_it_is=True)
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        with contextlib.suppress(EOFError):
            while True:
                question, at, args = pipe.recv()
                try:
                    with self._evaluator.apart():
                        answer = getattr(self, question)(self._scopes[at], *args)
                except ExpressionError as error:
                    answer = error
                except BaseException as error:
                    answer = ExpressionError(self._scrub(evaluation.summary(error) + self._elsewhere(error)))
                pipe.send(answer)

    def _scrub(self, text: str) -> str:
        return self._evaluator.secrets.scrub_text(text)

    def _namespace(self, scope: Scope) -> dict[str, Any]:
        if scope not in self._namespaces:
            outer = self._around(scope)
            behind = self._namespace(outer) if outer else {**names_for(*self._events), **scope.globals}
            self._namespaces[scope] = {**behind, **scope.variables}
        return self._namespaces[scope]

    def _around(self, scope: Scope) -> Scope | None:
        """The scope around a comprehension, which may have a frame of its own."""
        callers = self._scopes[: self._scopes.index(scope)] if scope.code.co_name in _COMPREHENSIONS else []
        return next((each for each in callers[::-1] if scope.code in each.code.co_consts), None)

    def _elsewhere(self, error: BaseException) -> str:
        name = error.name if isinstance(error, NameError) else None
        holder = next((each for each in self._scopes if each.is_own and name in each.variables), None)
        return f". Task {holder.task} has one in {holder.code.co_name}." if holder else ""

    def _run(self, scope: Scope, text: str, give: Callable[[Any], Any]) -> tuple[str, Any]:
        code, printed = evaluation.compiled(text, statements=True), io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            answer = give(evaluation.evaluate(code, self._namespace(scope)))
        with acting_as(None):
            tried = [each.what for each in notices.collect() if each.kind is not Kind.READ]
        notices.kept.clear()
        if tried:
            evaluation.refuse(notices.listed(tried))
        return self._scrub(printed.getvalue()), answer

    def show(self, scope: Scope, text: str, width: int | None, quiet: bool) -> str:
        """Runs `text`, and returns what it printed and then its value."""
        printed, shown = self._run(
            scope, text, lambda value: "" if quiet and value is None else render(value, width)
        )
        return (printed + self._scrub(shown)).removesuffix("\n")

    def value(self, scope: Scope, text: str) -> Encoded:
        _, encoded = self._run(scope, text, lambda value: codec.encode(value, lenient=True))
        return self._evaluator.secrets.scrub(encoded)

    def variables(self, scope: Scope) -> dict[str, str]:
        namespace = self._namespace(scope)
        is_module = not scope.code.co_flags & inspect.CO_OPTIMIZED
        return {
            name: self._scrub(render(namespace.get(name)))
            for name, value in scope.variables.items()
            if not (is_module and _is_definition(name, value))
        }

    def names(self, scope: Scope, owner: str) -> list[str]:
        """The names in scope, or the attributes of `owner`, for completion."""
        namespace = self._namespace(scope)
        return dir(eval(owner, namespace)) if owner else [*map(str, namespace), *dir(builtins)]

    def locations(self, scope: Scope, text: str) -> tuple[Any, str | None]:
        """Where a watch's variables are kept, and its value here."""
        locations = watches.locations_of(text, scope, self._scopes)
        namespace = {
            name: holder[name]
            for name, (location, *_) in filter(lambda item: item[1], locations.items())
            for each in (scope, *self._scopes)
            if watches.Location.of(name, each) == location
            if name in (holder := each.variables if location.task else each.globals)
        }
        try:
            return locations, self._scrub(render(evaluation.evaluate(evaluation.compiled(text), namespace)))
        except NameError:
            return locations, None
        except Exception as error:
            return locations, self._scrub(f"({evaluation.summary(error)})")


def _is_definition(name: str, value: Any) -> bool:
    is_code = inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value)
    return is_code or name.startswith("__") or type(value).__module__ in ("typing", "__future__")
