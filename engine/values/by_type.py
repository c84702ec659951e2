"""Logs an argument that cannot be encoded by its type, and by enough else for a replay to compare it.

An object that the agent was given is known by where it came from, since on replay it is a stand-in. One that
the agent made is known by its state. A client needs neither. The user is warned of any other.
"""

import collections
import contextlib
import enum
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import attrs

from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.values import object_state
from redrive.scheduler.origins import Origin, is_users_class, origin_of_class
from redrive.scheduler.task import Task
from redrive.store import codec
from redrive.store.codec import classes
from redrive.store.codec.stand_ins import Opaque
from redrive.store.codec.wire import MAX_DEPTH
from redrive.store.codec.writer import Fields, Instead
from redrive.store.events import MarkType

FIX = "use plain data or a dataclass, or add the type with redrive.register"
FROM = "$from"
_DEEPEST = 30
_MOST_KEPT = 4096


class _Table:
    """A bounded mapping from objects, by identity, that keeps none of them alive."""

    def __init__(self, check: Callable[[object], object]) -> None:
        # Tells an object with no weak references from a later one at its address.
        self._check = check
        self._rows: collections.OrderedDict[int, tuple[Any, Any]] = collections.OrderedDict()

    def get(self, value: object) -> Any:
        if (row := self._rows.get(id(value))) is None:
            return None
        key, item = row
        return item if (key() is value if type(key) is weakref.ref else key == self._check(value)) else None

    def put(self, value: object, item: object) -> None:
        try:
            key: object = weakref.ref(value)
        except TypeError:
            key = self._check(value)
        self._rows[id(value)] = key, item
        self._rows.move_to_end(id(value))
        if len(self._rows) > _MOST_KEPT:
            self._rows.popitem(last=False)


@attrs.frozen
class LoggedState:
    """An argument that was logged by its state, with that state as the agent left it."""

    value: object
    agents: Fields
    is_client: bool = False


class _Run(Protocol):
    """What this module needs of a run in progress."""

    secrets: Secrets
    handles: Instead
    value_rules: int
    is_function: bool

    def warn_of(self, task: Task, type: str, text: str) -> None: ...
    def note(self, task: Task, type: str, text: str) -> None: ...


class _Call(Protocol):
    """What this module needs of a call."""

    seen: Sequence[LoggedState]
    is_live: bool

    @property
    def effect(self) -> str: ...
    @property
    def waiter(self) -> object: ...


class ByType:
    """What one run knows of its unencodable objects: their origins, and what tools did to them.

    Its methods are called as the world.
    """

    def __init__(self, run: _Run) -> None:
        self.run = run
        self.origins = _Table(lambda value: (type(value), object_state.texts(value)))
        # A replay runs no tool, so what tools did to an object is left out of its state.
        self.changed_by_tools = _Table(type)
        self.calls: weakref.WeakSet[_Call] = weakref.WeakSet()

    def origin(self, value: object, source: object, task: Task) -> str | None:
        """Names a value that `source` gives the agent. A list or a dict is only where a cycle closes."""
        if type(value) in (list, dict) or not self.run.value_rules:
            return None
        if (known := self.origins.get(value)) is None:
            known = f"{source} #{task.ordinal('by type', str(source))} in {task.path}"
            self.origins.put(value, known)
        return str(known)

    def adopt(self, recorded: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        """Gives real objects that a replay's caller passes the origins of the arguments they replace."""
        keywords = ((each, given["kwargs"].get(name)) for name, each in recorded["kwargs"].items())
        for old, new in (*zip(recorded["args"], given["args"], strict=False), *keywords):
            if type(old) is Opaque and (origin := old._redrive_node.fields.get(FROM)):
                self.origins.put(new, origin)

    def settle(self, call: _Call) -> None:
        """Puts any change to a call's arguments since it began down to its body."""
        for seen in call.seen:
            look = OutgoingObjects(self, "", is_write=call.effect == "write")
            with contextlib.suppress(MemoryError):
                now = look.encoded_state(seen.value, is_client=seen.is_client)
                if now is not None and (now != seen.agents or self.changed_by_tools.get(seen.value)):
                    self.changed_by_tools.put(seen.value, (seen.agents, now))


class _Logged(enum.Enum):
    """How much of an object was logged."""

    STATE = enum.auto()
    TYPE = enum.auto()


class OutgoingObjects:
    """The codec's callback for the unencodable parts of one value that the agent hands to `whom`.

    It gives the fields to log beside each part's type. Afterwards `tell` warns of what is missing.
    """

    def __init__(self, memory: ByType, whom: object, *, is_write: bool = False) -> None:
        self._memory, self._whom, self._is_write = memory, whom, is_write
        self._numbers: dict[int, tuple[int, object]] = {}
        self._found: dict[tuple[str, _Logged], None] = {}
        # How many objects are open, how many of those get a digest, and how many could not be read.
        self._depth = self._digests = self._unread = 0
        self.seen: list[LoggedState] = []

    def __call__(self, value: object, holders: Sequence[object]) -> Fields:
        memory = self._memory
        if not self._numbers:
            for call in [each for each in memory.calls if each.is_live and each.waiter]:
                memory.settle(call)
        fields = self._fields(value, holders)
        return fields if memory.run.value_rules else {}

    def _fields(self, value: object, holders: Sequence[object]) -> Fields:
        if type(value) is codec.Owner:
            return self._settings(value.value)
        if origin := self._memory.origins.get(value):
            return {FROM: codec.encode(origin)}
        if _is_incidental(value, holders):
            return {}
        if object_state.is_client(value):
            return self._settings(value)
        if self._depth and id(value) in self._numbers:
            return {"$again": codec.encode(self._numbers[id(value)][0])}
        self._numbers.setdefault(id(value), (len(self._numbers), value))
        is_cheap = object_state.is_readable(value) and not object_state.is_table(value)
        if len(holders) >= MAX_DEPTH or self._depth >= _DEEPEST or type(value) in (list, dict):
            return self._by_type(value)
        if self._is_write or is_cheap:
            return self._state(value)
        return {} if object_state.holds_a_client(value) else self._by_type(value)

    def _settings(self, client: object) -> Fields:
        """The numbers and text on a client of the user's own class, as in `Order(5).refund()`.

        A function's run may be given one that earlier runs have used, so only a script's are compared.
        """
        if self._memory.run.is_function or not is_users_class(type(client)):
            return {}
        fields = self._as_the_agent_left(client, self.encoded_state(client, is_client=True) or {})
        self.seen.append(LoggedState(client, fields, is_client=True))
        return fields if self._is_write else {}

    def _as_the_agent_left(self, value: object, actual: Fields) -> Fields:
        if not (changed := self._memory.changed_by_tools.get(value)):
            return actual
        before, left = changed
        kept = {name: each for name, each in actual.items() if left.get(name) != each}
        return {name: each for name, each in before.items() if left.get(name) == actual.get(name)} | kept

    def _state(self, value: object) -> Fields:
        unread, found = self._unread, dict(self._found)
        is_digested = not object_state.is_readable(value)
        self._digests += is_digested
        try:
            actual = self.encoded_state(value)
        finally:
            self._digests -= is_digested
        if actual is None:
            return self._by_type(value)
        fields = self._as_the_agent_left(value, actual)
        self.seen.append(LoggedState(value, fields))
        if is_digested:
            # A library's attributes may hold a credential that it found for itself.
            text = b"".join(name.encode() + fields[name] for name in sorted(fields))
            hides = any(self._hides_a_secret(name, each) for name, each in fields.items())
            if hides or self._unread > unread:
                # The user knows it, and not its parts.
                self._unread, self._found = unread, found
                is_client = not self._digests and object_state.holds_a_client(value)
                return {} if is_client else self._by_type(value)
            fields = {name: codec.encode(each) for name, each in object_state.digest(text).items()}
        is_data = fields and not (object_state.is_code(value) or object_state.holds_a_client(value))
        if is_data and not self._depth:
            self._found[_name(value), _Logged.STATE] = None
        return fields

    def _hides_a_secret(self, name: str, encoded: bytes) -> bool:
        """Whether a field has a secret. Its digest would give that away, and would differ on replay."""
        named = codec.encode({name: codec.already_encoded(encoded)})
        return bool(PLACEHOLDER.search(self._memory.run.secrets.scrub(named).decode("latin-1")))

    def encoded_state(self, value: object, *, is_client: bool = False) -> Fields | None:
        if (state := (object_state.settings_of if is_client else object_state.state_of)(value)) is None:
            return None
        self._numbers.setdefault(id(value), (len(self._numbers), value))
        self._depth += 1
        try:
            handles = self._memory.run.handles
            return {
                str(name): codec.encode(each, lenient=True, instead=handles, look=self._fields)
                for name, each in state.items()
            }
        finally:
            self._depth -= 1

    def _by_type(self, value: object) -> Fields:
        self._unread += 1
        if self._is_write or not self._depth:
            self._found[_name(value), _Logged.TYPE] = None
        return {}

    def tell(self, task: Task) -> None:
        run = self._memory.run
        for name, how in self._found:
            what = f"the {name} {self._whom}"
            if how is _Logged.TYPE or not run.value_rules:
                text = f"{what} is logged by its type alone, so a replay cannot check it; {FIX}"
                if self._is_write and run.value_rules:
                    run.warn_of(task, MarkType.UNCHECKED, text)
                else:
                    run.note(task, MarkType.UNLOGGED, text)
            else:
                text = f"{what} is logged by its type, and by its state only for a replay to compare"
                run.note(task, MarkType.NOTE, f"{text}; to log it whole, {FIX}")


class IncomingObjects:
    """The codec's callback for the unencodable parts of what the agent gets: its arguments, or an error."""

    def __init__(self, memory: ByType, source: object, task: Task) -> None:
        self._memory, self._source, self._task = memory, source, task
        self._found: dict[str, None] = {}

    def __call__(self, value: object, holders: Sequence[object]) -> Fields:
        if object_state.is_client(value) or _is_incidental(value, holders):
            return {}
        self._found[_name(value)] = None
        origin = self._memory.origin(value, self._source, self._task)
        return {FROM: codec.encode(origin)} if origin else {}

    def tell(self, fix: str = FIX) -> None:
        for name in self._found:
            text = f"the {name} in {self._source} is logged by its type alone, so a replay cannot use it"
            self._memory.run.warn_of(self._task, MarkType.MEMORY, f"{text}; {fix}")


def _is_incidental(value: object, holders: Sequence[object]) -> bool:
    """Whether it is part of a library's own machinery, such as the request in an HTTP error."""
    if is_users_class(type(value)) or object_state.is_table(value):
        return any(issubclass(type(each), enum.Enum) for each in holders)
    return any(
        issubclass(cls, BaseException | enum.Enum) or origin_of_class(cls) is Origin.LIBRARY
        for cls in map(type, holders)
    )


def _name(value: object) -> str:
    cls = type(value)
    is_bare = cls.__module__ == "__main__" or cls.__module__.startswith(("_", "redrive."))
    return cls.__qualname__ if is_bare else classes.dotted(classes.name_of(cls))
