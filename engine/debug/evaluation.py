"""Evaluates the debugger's expressions, as the agent of a separate run whose source refuses every call.

So an expression cannot reach the world, and the run that is being looked at hears nothing of it.
"""

import _thread
import ast
import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, NoReturn

from redrive.engine.debug.positions import ExpressionError
from redrive.engine.run import answers
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.isolation import Refused
from redrive.engine.run.reads import Kind, Read, ReadInventor
from redrive.engine.run.source import Admission
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.policies.first_come import FirstCome
from redrive.scheduler.task import Task, here
from redrive.store.events import ReadEvent

_FILE = "<expression>"


def refuse(what: object) -> NoReturn:
    raise Refused(f"an expression never reaches the world: {what}")


class _Refusing:
    """The source for expressions. It has clocks and settings, lets timers fire, and refuses all else."""

    is_live = False
    observer = switches = repairs = None

    def __init__(self, made_up: ReadInventor, settings: Mapping[str, ReadEvent]) -> None:
        self._made_up, self._settings = made_up, settings

    def attach(self, run: ActiveRun) -> None:
        self._scheduler = run.scheduler

    def route(self, call: Call, data: Mapping[str, Any]) -> NoReturn:
        refuse(call)

    def leaking(self, task: Task, what: str, fix: str) -> None:
        refuse(what.partition(",")[0])

    def read(self, request: Read) -> Answer:
        if request.kind is Kind.SETTING:
            event = self._settings.get(request.source)
            return answers.from_log(event.data, "ok") if event else Answer("ok", {}, request.fetch())
        if request.invent is None:
            refuse(request.source)
        return Answer("ok", {}, request.invent(self._made_up))

    def next_admission(self, busy: bool) -> Admission | None:
        scheduler = self._scheduler
        if timer := scheduler.timers.earliest():
            return Admission("timer", timer.task, {}, functools.partial(scheduler.timers.fire, timer))
        if not busy:
            scheduler.stop(Refused("it would wait for the agent, which stands still"))
        return None

    def is_overdue(self) -> bool:
        return False

    def wants_baton(self) -> bool:
        return False

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        pass

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        pass


class Evaluator:
    """Keeps the run in which expressions are evaluated."""

    def __init__(self, made_up: ReadInventor, settings: Mapping[str, ReadEvent], secrets: Secrets) -> None:
        self._made_up = made_up
        self._settings, self.secrets = settings, secrets
        self._run: ActiveRun | None = None

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """Makes the calling thread that run's agent for a while."""
        host = here.task, here.thread
        try:
            if self._run is None or self._run.scheduler.over:
                source = _Refusing(self._made_up, self._settings)
                self._run = ActiveRun(source, FirstCome(), self.secrets)
                self._run.scheduler.begin()
            main = self._run.scheduler.main
            main.ident, here.thread, here.task = _thread.get_ident(), main, main.task
            yield
        finally:
            here.task, here.thread = host


@functools.lru_cache(256)
def compiled(text: str, *, statements: bool = False) -> CodeType:
    def compile_as(mode: str) -> CodeType:
        code: CodeType = compile(text.strip(), _FILE, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        return code

    try:
        try:
            return compile_as("eval")
        except SyntaxError:
            if not statements:
                raise
            return compile_as("exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ExpressionError(f"SyntaxError: {getattr(error, 'msg', error)}, in {text.strip()!r}") from None


def names_in(text: str) -> list[str]:
    """The variables that an expression takes from outside."""
    nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return list(dict.fromkeys(node.id for node in names if node.id not in bound))


def evaluate(code: CodeType, namespace: dict[str, Any]) -> Any:
    """Runs an expression in a single namespace, so that a comprehension sees the frame's variables."""
    value = eval(code, namespace)
    if not code.co_flags & inspect.CO_COROUTINE:
        return value
    try:
        value.send(None)
    except StopIteration as done:
        return done.value
    raise Refused("it would wait for the agent, which stands still")


def summary(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
