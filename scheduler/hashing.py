"""Hashes that do not depend on addresses, so that sets iterate alike in every process."""

import functools
import zlib
from typing import Any

from redrive.scheduler.task import here


def hash_stably(cls: Any) -> None:
    """Makes the agent's instances of `cls` hash by their maker's path, their kind and an ordinal."""
    # By address, since these classes have no slot to spare. Reusing an address replaces its entry.
    hashes: dict[int, int] = {}
    init, by_address, kind = cls.__init__, cls.__hash__, cls.__name__

    @functools.wraps(init)
    def __init__(self: object, *args: Any, **kwargs: Any) -> None:
        if task := here.task:
            name = f"{task.path} {kind} {task.ordinal('hash', kind)}"
            hashes[id(self)] = zlib.crc32(name.encode(errors="replace"))
        else:
            hashes.pop(id(self), None)
        init(self, *args, **kwargs)

    def __hash__(self: object) -> int:
        return hashes.get(id(self)) or by_address(self)

    cls.__init__, cls.__hash__ = __init__, __hash__
