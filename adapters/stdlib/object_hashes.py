"""Gives the project's objects hashes that a replay repeats, so that a set of them has its recorded order.

Python hashes them by address. Here an object gets its hash when it is first asked for one, from the run's
seed, the asking task and a count. If that was outside the run's agent, as in a tool or before the run, it
keeps the hash of its address, and that is logged.

What is replaced is `object.__hash__`. A `__hash__` in the class itself would pass for the user's own:
`dataclass` would add none, and a mixin's would hide that of `str`.
"""

import ctypes
import functools
import gc
import hashlib
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from redrive.engine.events.rules import Since
from redrive.engine.run.active_run import ActiveRun, run_of
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.origins import is_users_module
from redrive.scheduler.patching.patch import DoesNotFit, Patch
from redrive.scheduler.task import Task, acting_as, here

# Hashes that one task logs. A server may keep a large graph, which each of its runs walks.
_MOST_LOGGED = 1000
_WORD = ctypes.sizeof(ctypes.c_void_p)
# Where a type keeps its C function for hashing, `tp_hash`.
_HASH_SLOT = object.__basicsize__ + 13 * _WORD
_BY_ADDRESS: Any = vars(object)["__hash__"]
# Gives a run's scheduler, or None.
_Asker = Callable[[], object]


class _Known(weakref.ref[Any]):
    """The hash of one object. If that takes no weak reference, it is not watched, and this is to a class."""

    __slots__ = ("first_asker", "give", "is_watched", "key", "last_asker")
    is_watched: bool
    key: int
    # A method of the number itself, since nothing is quicker to call.
    give: Callable[[], int]
    first_asker: _Asker
    last_asker: _Asker

    def is_of(self, instance: object) -> bool:
        """With no weak reference, an object cannot be told from a dead one that had its address."""
        return self() is instance or not (self.is_watched or type(instance).__weakrefoffset__)


class _Hash:
    """Stands in for `object.__hash__`. It serves the project's classes, and gives others Python's back.

    It has its own references to what the world needs, since objects are hashed while modules are torn down.
    """

    def __init__(self) -> None:
        self._by_address, self._here, self._new = _BY_ADDRESS, here, _Known
        # Both by the hash of the address, which is quicker than the audited `id`.
        self._classes: dict[int, tuple[bool, weakref.ref[type]]] = {}
        self._known: dict[int, _Known] = {}
        # For each run, the hashes from outside its agent that the agent has asked for.
        self._met: weakref.WeakKeyDictionary[ActiveRun, dict[int, object]] = weakref.WeakKeyDictionary()
        self._unless_dead, self._is_finalizing = _object_finder(), sys.is_finalizing
        # The C function that looks up `__hash__` and calls it.
        self._by_name = _slot_of(type("Sample", (), {"__hash__": lambda self: 0})).value

    def __get__(self, instance: object, cls: type | None = None) -> Any:
        by_address = self._by_address
        if instance is None:
            return by_address
        known = self._known.get(key := by_address(instance))
        if known is None or not (known() is instance or known.is_of(instance)):
            settled = self._classes.get(by_address(type(instance)))
            if not (settled[0] if settled else self._decide(type(instance))):
                return key.__index__
            known = self._first_asked(instance, key)
        if (task := self._here.task) and known.last_asker() is not task.scheduler:
            self._meet(task, type(instance), known)
        return known.give

    def __call__(self, instance: object) -> Any:
        return self._by_address(instance)

    def _decide(self, cls: type) -> bool:
        """Whether to serve a class, which is settled when one of its objects is first hashed."""
        if self._is_finalizing():
            return False
        slot = _slot_of(cls)
        # Any other class is older than the hook, or has a hash of its own.
        is_open = slot.value == self._by_name and _has_default_hash(cls)
        with acting_as(None):
            is_served = self._settle(cls, is_open and _is_users(cls))
        if is_open and not is_served:
            slot.value = _slot_of(object).value
        return is_served

    def _settle(self, cls: type, is_served: bool) -> bool:
        key = self._by_address(cls)
        watch = weakref.ref(cls, functools.partial(self._classes.pop, key))
        return self._classes.setdefault(key, (is_served, watch))[0]

    def serve_earlier_classes(self) -> None:
        """Their objects may be in sets already, and so keep their hashes."""
        own = {name for name, module in sys.modules.copy().items() if is_users_module(module)}
        classes = [cls for cls in _all_classes() if _module_of(cls) in own]
        classes = [cls for cls in classes if _is_users(cls) and _has_default_hash(cls)]
        holders = gc.get_referrers(*classes) if classes else []
        # After `gc.freeze` the objects of a class cannot be found, and then neither can its `__mro__`.
        tuples = {id(each) for each in holders if type(each) is tuple}
        served = {id(cls): cls for cls in classes if id(cls.__mro__) in tuples}
        for each in holders:
            if id(type(each)) in served:
                self._keep(each, key := _BY_ADDRESS(each), key.__index__)
        for cls in served.values():
            if self._settle(cls, True):
                _slot_of(cls).value = self._by_name

    def _keep(
        self, instance: object, key: int, give: Callable[[], int], asker: _Asker = types.NoneType
    ) -> _Known:
        is_watched = bool(type(instance).__weakrefoffset__)
        known = self._new(instance, self._forget) if is_watched else self._new(self._new)
        known.key, known.give, known.is_watched = key, give, is_watched
        known.first_asker = known.last_asker = asker
        # Another thread may have asked meanwhile.
        if (other := self._known.setdefault(key, known)) is known or other.is_of(instance):
            return other
        self._known[key] = known
        return known

    def _forget(self, known: _Known) -> None:
        self._known.pop(known.key, None)
        # The garbage collector clears weak references before it runs finalizers, which may use the object.
        if (instance := self._unless_dead(known.key)) is not None:
            self._keep(instance, known.key, known.give, known.first_asker)

    def _first_asked(self, instance: object, key: int) -> _Known:
        task = self._here.task
        if not (task and (run := _run_with_hashes(task))):
            return self._keep(instance, key, key.__index__)
        kind = type(instance).__name__
        ordinal = task.ordinal("own hash", kind)
        if run.variables.recorded and (name := _name(task, kind, ordinal)) in run.variables.recorded:
            value = read(name, key.__index__, kind=Kind.SETTING)
        else:
            # Wide enough to serve as an id, as the hash of an address does.
            value = hash((_as_number(run.seed, task.path, kind), ordinal))
        return self._keep(instance, key, value.__index__, weakref.ref(task.scheduler))

    def _meet(self, task: Task, cls: type, known: _Known) -> None:
        """Logs a hash that the agent did not give. In a replay, the agent may be the first to ask."""
        known.last_asker = weakref.ref(task.scheduler)
        if known.first_asker() is task.scheduler or not (run := _run_with_hashes(task)):
            return
        met = self._met.setdefault(run, {})
        if met.get(known.key) is not known.give:
            met[known.key] = known.give
            name = _name(task, cls.__name__, task.ordinal("own hash", cls.__name__))
            if task.ordinal("logged", "hash") <= _MOST_LOGGED:
                run.only_live(lambda: read(name, known.give, kind=Kind.SETTING))


def _run_with_hashes(task: Task) -> ActiveRun | None:
    run = run_of(task)
    return run if isinstance(run, ActiveRun) and run.capture_rules >= Since.REAL_STACKS else None


def _name(task: Task, kind: str, ordinal: int) -> str:
    return f"hash of {kind} #{ordinal} in {task.path}"


@functools.lru_cache(1024)
def _as_number(*texts: str) -> int:
    return int.from_bytes(hashlib.blake2s(ascii(texts).encode(), digest_size=7).digest())


def _object_finder() -> Callable[[int], object]:
    """Gives the object with a hash by address, or None if it is on its way out, with no reference left."""
    bits, words = 8 * _WORD, ctypes.cast(_WORD, ctypes.POINTER(ctypes.c_ssize_t))
    object_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(("Py_NewRef", ctypes.pythonapi))
    count_at = None
    if sys.version_info >= (3, 14):
        count_at = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p)(("Py_REFCNT", ctypes.pythonapi))
    mask, size = (1 << bits) - 1, _WORD

    def unless_dead(key: int) -> object:
        # The hash is the address, turned by four bits. `id` and `from_address` are audited, and so slow.
        address = (key << 4 | (key & mask) >> bits - 4) & mask
        count = count_at(address) if count_at else words[address // size - 1]
        return object_at(address) if count else None

    return unless_dead


def _slot_of(cls: type) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(id(cls) + _HASH_SLOT)


def _is_users(cls: type) -> bool:
    """A subclass counts too, since a library that makes one may give it to an object that is in a set."""
    names = list(map(_module_of, cls.__mro__))
    # A library's server, such as uvicorn, closes its connections in the order of a set of protocols.
    if "asyncio.protocols" in names:
        return True
    return not issubclass(cls, type) and any(map(is_users_module, map(sys.modules.get, names)))


def _module_of(cls: type) -> str:
    name = type.__getattribute__(cls, "__dict__").get("__module__")
    return name if type(name) is str else ""


def _has_default_hash(cls: type) -> bool:
    bases = type.__getattribute__(cls, "__mro__")[:-1]
    return not any("__hash__" in type.__getattribute__(base, "__dict__") for base in bases)


def _all_classes() -> Iterator[type]:
    found, seen = [object], set[int]()
    for cls in found:
        for child in type.__subclasses__(cls):
            if (key := _BY_ADDRESS(child)) not in seen:
                seen.add(key)
                found.append(child)
                yield child


def adapt(patch: Patch) -> None:
    refusal = ctypes.cast(ctypes.pythonapi.PyObject_HashNotImplemented, ctypes.c_void_p)
    if _slot_of(list).value != refusal.value or (_BY_ADDRESS(patch) ^ id(patch) >> 4) & 0xFFFFFF:
        raise DoesNotFit("it hashes objects in another way")
    hashes = _Hash()
    # A descriptor cannot tell `None.__hash__` from a look-up on a class.
    patch.add(types.NoneType, "__hash__", vars(types.NoneType).get("__hash__", _BY_ADDRESS))
    patch.set(object, "__hash__", hashes)
    patch.then(hashes.serve_earlier_classes)
