"""Notices a result that something else holds too, where a replay's copy would not do.

The live agent gets the tool's own object. If that is a row of the tool's table, or the agent's own list, a
change shows under both names, but not on replay. Most such results are only read, so sharing alone is no
fault: the shared parts are watched, and the first change is reported.
"""

import _thread
import collections
import contextlib
import enum
import functools
import gc
import marshal
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from redrive.engine.run.answers import Answer
from redrive.engine.run.caveats import Caveats
from redrive.engine.values.bytecode import compares_identities
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.runtimes.loop import current_loop
from redrive.scheduler.task import Task
from redrive.store import codec
from redrive.store.codec import classes, containers, objects, pydantic_types, scalars
from redrive.store.codec.sizes import LEAVES
from redrive.store.events import Encoded, MarkType

# What is watched is kept alive. Beyond these, the oldest gets a last look.
_MOST_PARTS, _MOST_BYTES = 4096, 8 << 20
# Where a worker thread wakes the loop that waits for its result, which it holds for a moment more.
_HANDING_OVER = frozenset({"call_soon_threadsafe", "run_sync_soon", "task_done"})
_FROZEN = frozenset({tuple, frozenset})
_FIX = "return a copy"


class _Kind(enum.Enum):
    """What a class's instances are to the search for shared parts."""

    FIXED = "cannot change, or is no part of a value"
    CONTAINER = "all that it refers to is logged"
    RECORD = "the same, for an instance of a class of someone's own"
    CLOSED = "may change, but is not looked into"


def _kind_of(cls: type) -> _Kind:
    if cls in LEAVES or issubclass(cls, (type, enum.Enum)):
        return _Kind.FIXED
    if cls in (list, dict, set, frozenset, *containers.WRITERS):
        return _Kind.CONTAINER
    if objects.is_record(cls) or pydantic_types.is_model(cls) or containers.choose(cls):
        return _Kind.RECORD
    is_scalar = cls in scalars.WRITERS and cls not in (bytearray, memoryview)
    return _Kind.FIXED if is_scalar or issubclass(cls, types.FunctionType) else _Kind.CLOSED


_kind: Callable[[type], _Kind] = functools.lru_cache(1024)(_kind_of)


def _references(level: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, level))


# The count for an object that has one holder beside the list that is being looked at.
_ONE_HOLDER = _references([[]])[0] + 1


def _shared_parts(answer: Answer) -> list[Any]:
    """The outermost parts of its value that have a second holder. No variable here may name a part."""
    shared, level = [], [] if _kind(type(answer.value)) is _Kind.FIXED else [answer.value]
    while level:
        counts = _references(level)
        if max(counts) > _ONE_HOLDER:
            shared += [part for part, count in zip(level, counts, strict=True) if count > _ONE_HOLDER]
            level = [part for part, count in zip(level, counts, strict=True) if count <= _ONE_HOLDER]
        level = _inside(level)
    return shared


def may_be_shared(answer: Answer) -> bool:
    """Looks at an answer that is about to wait for its turn. One that is not shared needs no second look."""
    answer.has_waited = True
    if answer.encoded and not _shared_parts(answer):
        answer.encoded = None
    return answer.encoded is not None


def _inside(level: list[Any]) -> list[Any]:
    below = []
    items: Sequence[Any]
    for part in level:
        cls = type(part)
        if cls is dict:
            items = (*part, *part.values())
        elif cls is list:
            items = part
        elif _kind(cls) is not _Kind.CLOSED:
            items = gc.get_referents(part)
        else:
            # A view shares the memory of its base.
            items = (part.base,) if cls is classes.in_module("numpy:ndarray") else ()
        for each in items:
            if (cls := type(each)) not in LEAVES and (cls is dict or _kind(cls) is not _Kind.FIXED):
                below.append(each)
    return below


def _all_in(level: list[Any]) -> Iterator[Any]:
    """There is no cycle, since a value with one is not logged whole, and so is not watched."""
    seen: set[int] = set()
    while level := [each for each in level if id(each) not in seen]:
        seen.update(map(id, level))
        yield from level
        level = _inside(level)


def _is_known_by_identity(part: object) -> bool:
    """To hold one that has a finalizer or a weak reference would also put off its end."""
    cls: Any = type(part)
    return _kind(cls) is _Kind.RECORD and (
        cls.__eq__ is object.__eq__ or hasattr(cls, "__del__") or weakref.getweakrefcount(part) > 0
    )


def _calling_code() -> types.CodeType | None:
    frame: types.FrameType | None = sys._getframe(1)
    while frame and not is_users_frame(frame):
        frame = frame.f_back
    return frame.f_code if frame else None


def _is_in_transit() -> bool:
    tops = sys._current_frames()
    # A frame that held itself would keep its callers' variables until the collector ran.
    tops.pop(_thread.get_ident(), None)
    for top in tops.values():
        frame: types.FrameType | None = top
        for _ in range(6):
            if frame and frame.f_code.co_name in _HANDING_OVER:
                return True
            frame = frame and frame.f_back
    return False


class _Watched(NamedTuple):
    """A shared part, and its state when the agent got it."""

    part: Any
    state: bytes
    task: Task
    origin: str
    # A generator's own variable holds what it yields, so that counts only if it is yielded again.
    is_chunk: bool


class SharedResults:
    """Watches the shared parts of one run's results for changes. Called as the world."""

    def __init__(self, caveats: Caveats) -> None:
        self._caveats = caveats
        self._watched: collections.OrderedDict[int, _Watched] = collections.OrderedDict()
        # The addresses of the last result's parts, which get a look at the next one.
        self.newest: list[int] = []
        self._bytes = 0

    def note(self, task: Task, origin: object, answer: Answer) -> None:
        """Looks at an answer as the agent gets it. It must be all that redrive holds of its value."""
        # A change that is undone again may still have been seen.
        for address in self.newest:
            if watched := self._watched.get(address):
                self._look(address, watched)
        self.newest = []
        encoded, answer.encoded = answer.encoded, None
        if encoded is None:
            return
        # Another thread may be changing it, or memory may be short.
        with contextlib.suppress(RuntimeError, MemoryError):
            parts = _shared_parts(answer)
            if parts and not answer.has_waited and (loop := current_loop()):
                # A worker thread that finished before it was awaited leaves its result in such a future.
                passing = loop.held_for_callbacks()
                parts = [part for part in parts if id(part) not in passing]
            if parts and not (answer.has_waited and _is_in_transit()):
                self._watch(task, origin, answer, encoded, parts)

    def _watch(self, task: Task, origin: object, answer: Answer, encoded: bytes, parts: list[Any]) -> None:
        is_chunk, states = answer.status == "chunk", list(map(_state, parts))
        if (
            any(type(state) is Encoded for state in states)
            and (special := next(filter(_is_known_by_identity, _all_in(parts)), None)) is not None
        ):
            if not is_chunk:
                text = (
                    f"the {type(special).__name__} from {origin} is held elsewhere, and known by its identity"
                )
                self._caveats.warn_of(
                    task, MarkType.MEMORY, f"{text}, which a replay's copy lacks; return its key"
                )
            return
        code = None if is_chunk else _calling_code()
        if code and compares_identities(code) and not _FROZEN.issuperset(map(type, _all_in(parts))):
            text = f"what {origin} gave is held elsewhere, and {code.co_name} compares with `is`"
            self._caveats.warn_of(task, MarkType.MEMORY, f"{text}, which a replay's copy would fail; {_FIX}")
            return
        if answer.has_waited and not is_chunk and _encoded(answer.value) != encoded:
            self._changed(task, str(origin), parts[0])
        for part, state in zip(parts[:_MOST_PARTS], states, strict=False):
            if earlier := self._watched.pop(id(part), None):
                self._bytes -= len(earlier.state)
                if earlier.state != state:
                    self._changed(earlier.task, earlier.origin, part)
            was_result = earlier is not None and not earlier.is_chunk
            self._watched[id(part)] = _Watched(part, state, task, str(origin), is_chunk and not was_result)
            self._bytes += len(state)
            self.newest.append(id(part))
        while len(self._watched) > _MOST_PARTS or (self._bytes > _MOST_BYTES and len(self._watched) > 1):
            self._look(*next(iter(self._watched.items())), is_last=True)

    def _look(self, address: int, watched: _Watched, *, is_last: bool = False) -> None:
        with contextlib.suppress(RuntimeError, MemoryError):
            if not watched.is_chunk and _state(watched.part) != watched.state:
                is_last = True
                self._changed(watched.task, watched.origin, watched.part)
        if is_last and self._watched.pop(address, None) is not None:
            self._bytes -= len(watched.state)

    def _changed(self, task: Task, origin: str, part: object) -> None:
        text = f"the {type(part).__name__} from {origin} is held elsewhere too, and has since been changed"
        self._caveats.warn_of(task, MarkType.MEMORY, f"{text}, but a replay has two of it; {_FIX}")

    def end(self) -> None:
        for address, watched in list(self._watched.items()):
            self._look(address, watched, is_last=True)


def _state(part: Any) -> bytes:
    """A snapshot to compare. `marshal` is quick, and in its version 2 equal data gives equal bytes."""
    try:
        return marshal.dumps(part, 2)
    except ValueError:
        return _encoded(part)


def _encoded(part: object) -> bytes:
    return codec.encode_result(part, codec.by_type)[0]
