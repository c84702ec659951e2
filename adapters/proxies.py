"""Proxies for objects that live in the world, such as a pipe or a database connection.

The agent holds a `Remote`, whose methods are calls. In a replay there is no real object behind it. The bodies
of calls reach the real object through the same proxy, so the agent may share it with its tools. `leak` and
`caller_module` are helpers for every adapter.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Literal

import attrs

from redrive.engine.guard.notices import TOOL_FIX
from redrive.engine.run import isolation
from redrive.engine.run.calls import Call, Effect, begin, current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.task import acting_as, here

_TAKING_ROWS = ("executemany", "fetchmany", "copy_records_to_table")
# Gives a call's name, its effect and the arguments to compare.
Describe = Callable[[tuple[Any, ...], dict[str, Any]], tuple[str, Effect, Any]]


def leak(what: str, fix: str = TOOL_FIX) -> None:
    """Reports a leak if the caller is one of the agent's tasks."""
    if run := here.task and current_run():
        run.leak(what, fix)


def attach(remote: "Remote", real: Any) -> None:
    vars(remote)["_real"] = real


def real_of(value: Any) -> Any:
    """Returns the object behind a proxy, or any other value as it is."""
    if not issubclass(type(value), Remote):
        return value
    if value._real is None:
        isolation.refuse(value._label)
    return value._real


class Remote:
    """The base class of proxies. Using anything that a subclass does not declare is a leak."""

    _type: ClassVar[str]
    # Attributes that are reads.
    _attributes: ClassVar[tuple[str, ...]] = ()
    # What `isinstance` takes it for.
    _poses_as: ClassVar[type | None] = None
    _real: Any = None
    _label: str

    def __init__(self, label: str, real: Any = None) -> None:
        vars(self).update(_label=label, _real=real)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._poses_as or type(self)

    def __del__(self, here: Any = here) -> None:
        """The real one's finalizer is the world's work. `here` may be gone from the module at exit."""
        if here.task:
            with acting_as(None):
                vars(self).clear()

    def __repr__(self) -> str:
        return f"<{self._label}>"

    def __getattr__(self, name: str) -> Any:
        if name in self._attributes:
            return read(f"{self._label} {name}", lambda: getattr(real_of(self), name), kind=Kind.EXACT)
        if name.startswith("__"):
            raise AttributeError(name)
        if here.task:
            # Code that only probes for an attribute has touched nothing.
            if not read(f"{self._label} has {name}", lambda: hasattr(self._real, name), kind=Kind.EXACT):
                raise AttributeError(f"{self._label} has no attribute {name!r}", name=name)
            leak(f"using .{name} of {self._label}")
        return getattr(real_of(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        if self._real is not None:
            with acting_as(None):
                setattr(self._real, name, value)


@attrs.frozen
class Method:
    """A descriptor that makes a proxy's method a call.

    With `start`, it also wraps a function that makes one.
    """

    how: Literal["blocks", "awaited", "instant"]
    effect: Effect | Describe = "read"
    # The kind of `Remote` that it returns, or "self". Otherwise it returns a value.
    gives: Callable[[str], Remote] | Literal["self"] | None = None
    # For a value that the log cannot keep as it is.
    pack: Callable[[Any], Any] = lambda value: value
    unpack: Callable[[Any], Any] = lambda value: value
    name: str = ""

    def __get__(self, remote: Remote | None, owner: type) -> Any:
        if remote is None:
            # `ExitStack` takes `__enter__` from the class.
            return lambda remote, *args, **kwargs: self.__get__(remote, owner)(*args, **kwargs)

        def method(*args: Any, **kwargs: Any) -> Any:
            return self.start(remote, lambda: getattr(real_of(remote), self.name), args, kwargs)

        method.__name__ = self.name
        return method

    def __set_name__(self, owner: type, name: str) -> None:
        object.__setattr__(self, "name", self.name or name)

    def start(
        self, of: Remote, find: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        def perform() -> Any:
            return find()(*map(real_of, args), **{key: real_of(each) for key, each in kwargs.items()})

        if not (run := here.task and current_run()):
            return perform()
        if self.name in _TAKING_ROWS and run.value_rules:
            # As SQLite's are, or a replay could not compare them.
            args = tuple(map(repeatable, args))
            kwargs = {key: repeatable(each) for key, each in kwargs.items()}
        given = of if self.gives == "self" else self.gives and self.gives(of._label)

        def keep(value: Any) -> Any:
            if given is None:
                return self.pack(value)
            if given is not of or of._real is None:
                attach(given, value)
            return None

        def finish(value: Any) -> Any:
            return self.unpack(value) if given is None else given

        def body() -> Any:
            return keep(perform())

        async def abody() -> Any:
            return keep(await perform())

        async def awaited() -> Any:
            call = self._begin(of, args, kwargs) if here.task else None
            return finish(await (call.aask(abody) if call else abody()))

        if self.how == "awaited":
            return awaited()
        call = self._begin(of, args, kwargs)
        return finish((call.ask if self.how == "blocks" else call.ask_at_once)(body))

    def _begin(self, of: Remote, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if callable(self.effect):
            name, effect, logged = self.effect(args, kwargs)
        else:
            name, effect = self.name.strip("_"), self.effect
            leaving = self.name.endswith("exit__")
            logged = {"error": args[0] and args[0].__name__} if leaving else arguments(args, kwargs)
        call = begin(of._type, f"{of._label} {name}".strip(), effect, lambda: logged)
        assert call
        return call


def arguments(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments to log. A timeout is left out, since it is often what remains of another."""
    named = {"args": list(args), **kwargs} if args else dict(kwargs)
    named.pop("timeout", None)
    return named


def repeatable(rows: Any) -> Any:
    """Turns an iterator of rows into a list, since they must be logged before the driver uses them up."""
    return list(rows) if isinstance(rows, Iterator) else rows


def unlogged(name: str) -> Describe:
    """Describes a call without its arguments, for local details such as a server's address and login."""
    return lambda args, kwargs: (name, "read", {})


def caller_module() -> str:
    """Returns the name of the nearest module on the stack that is not redrive's."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("redrive."):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""
