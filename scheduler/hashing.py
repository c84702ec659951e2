"""Hashes that do not depend on addresses, so that sets iterate alike in every process."""

import functools
import zlib
from collections.abc import Callable
from typing import Any

from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here


def hash_stably(patch: Patch, cls: Any) -> Callable[[object], bool]:
    """Makes the agent's instances of `cls` hash by their maker's path, their kind and an ordinal.

    Gives a test of whether an instance is the agent's.
    """
    # By address, since these classes have no slot to spare. Reusing an address replaces its entry.
    hashes: dict[int, int] = {}
    init, by_address, kind = cls.__init__, cls.__hash__, cls.__name__

    @functools.wraps(init)
    def __init__(self: object, *args: Any, **kwargs: Any) -> None:
        if task := here.task:
            name = f"{task.scheduler.salt}{task.path} {kind} {task.ordinal('hash', kind)}"
            hashes[id(self)] = zlib.crc32(name.encode(errors="replace"))
        else:
            hashes.pop(id(self), None)
        init(self, *args, **kwargs)

    def __hash__(self: object) -> int:
        return hashes.get(id(self)) or by_address(self)

    patch.set(cls, "__init__", __init__)
    patch.set(cls, "__hash__", __hash__)
    return lambda instance: id(instance) in hashes
