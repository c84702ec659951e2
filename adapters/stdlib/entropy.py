"""Makes each draw from `random` and `os.urandom` a read, and so each from `secrets` and `uuid` too.

Logging a seed would not do: bodies draw from the same generators, and a replay does not run them. The
`made_up_` functions invent an id for a run whose log has no such read.
"""

import os
import random
import types
import uuid
import zlib
from collections.abc import Callable
from typing import Any

from redrive.engine.run.import_reads import AlsoAtImport, current_import
from redrive.engine.run.reads import Kind, ReadInventor, read
from redrive.engine.run.sites import nearest_site
from redrive.scheduler.origins import Origin
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import here

_random, _getrandbits, _gauss = random.Random.random, random.Random.getrandbits, random.Random.gauss
_seed = random.Random.seed
# The generator behind the module's functions, from which other threads draw too.
_SHARED = getattr(random.random, "__self__", None)
# From the calendar's reform, where a version 6 id starts counting, to 1970.
_GREGORIAN_TICKS = 0x01B21DD213814000


def _is_for_import(generator: random.Random) -> bool:
    library = current_import()
    return library is not None and id(generator) not in library.seeded


def _draw(self: random.Random) -> Any:
    if here.task is None and not _is_for_import(self):
        return _random(self)
    return read("random", lambda: _random(self), lambda made_up: made_up.random.random())


def _draw_bits(self: random.Random, k: int, /) -> Any:
    if here.task is None and not _is_for_import(self):
        return _getrandbits(self, k)
    return read(
        f"random bits {k}", lambda: _getrandbits(self, k), lambda made_up: made_up.random.getrandbits(k)
    )


def _draw_gauss(self: random.Random, mu: float = 0.0, sigma: float = 1.0) -> Any:
    """One read, since `gauss` draws two numbers at a time and keeps one for the next caller."""
    if here.task is None and not _is_for_import(self):
        return _gauss(self, mu, sigma)
    return mu + sigma * read(
        "random gauss", lambda: _gauss(self, 0, 1), lambda made_up: made_up.random.gauss(0, 1)
    )


def _set_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    """Draws come from the log whatever the seed, so another seed has to be a divergence."""
    if here.task and isinstance(a, int | float | str | bytes) and nearest_site().origin is Origin.PROJECT:
        read(f"random seed {zlib.crc32(ascii(a).encode()):08x}", lambda: None, kind=Kind.EXACT)
    elif (library := current_import()) and self is not _SHARED:
        library.seeded.pop(id(self), None)
        if a is not None:
            library.seeded[id(self)] = self
    _seed(self, a, version)


def _bytes(original: Callable[..., bytes], size: int, *flags: Any, **options: Any) -> Any:
    return read(
        f"random bytes {size}",
        lambda: original(size, *flags, **options),
        lambda made_up: made_up.random.randbytes(size),
    )


def made_up_uuid4(made_up: ReadInventor) -> str:
    return str(uuid.UUID(int=made_up.random.getrandbits(128), version=4))


def made_up_uuid6(made_up: ReadInventor) -> str:
    ticks = f"{int(made_up.time() * 1e7) + _GREGORIAN_TICKS:015x}"
    return f"{ticks[:12]}6{ticks[12:]}{2 << 62 | made_up.random.getrandbits(62):016x}"


def made_up_uuid7(made_up: ReadInventor) -> uuid.UUID:
    bits = made_up.random.getrandbits
    return uuid.UUID(int=int(made_up.time() * 1000) << 80 | 7 << 76 | bits(12) << 64 | 2 << 62 | bits(62))


# Each keeps a counter for the whole process, and some ask the machine for its address. So each is one read.
_COUNTING: dict[str, Callable[[ReadInventor], uuid.UUID]] = {
    "uuid1": lambda made_up: uuid.UUID(int=made_up.random.getrandbits(128), version=1),
    "uuid6": lambda made_up: uuid.UUID(made_up_uuid6(made_up)),
    "uuid7": made_up_uuid7,
}


def _counted_id(original: Callable[..., uuid.UUID], *args: Any, **kwargs: Any) -> Any:
    return read(original.__name__, lambda: original(*args, **kwargs), _COUNTING[original.__name__])


def adapt(patch: Patch) -> None:
    methods: dict[str, Any] = {
        "random": _draw,
        "getrandbits": _draw_bits,
        "gauss": _draw_gauss,
        "seed": _set_seed,
    }
    for name, method in methods.items():
        method.__name__, shared = name, getattr(random, name)
        patch.set(random.Random, name, method)
        patch.rebind((shared, types.MethodType(method, shared.__self__)))
    handlers: dict[Any, Any] = {
        getattr(os, name): _bytes for name in ("urandom", "getrandom") if hasattr(os, name)
    }
    handlers |= {getattr(uuid, name): _counted_id for name in _COUNTING if hasattr(uuid, name)}
    patch.rebind(*for_agent(handlers, AlsoAtImport))
