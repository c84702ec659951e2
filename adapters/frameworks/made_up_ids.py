"""What a framework's id generator gives when the log has no such read."""

import uuid

from redrive.engine.reads import Imagination

# Between the calendar's reform, from which a version 6 id counts, and 1970.
_GREGORIAN_TICKS = 0x01B21DD213814000


def made_up_uuid4(made_up: Imagination) -> str:
    return str(uuid.UUID(int=made_up.random.getrandbits(128), version=4))


def made_up_uuid6(made_up: Imagination) -> str:
    ticks = f"{int(made_up.time() * 1e7) + _GREGORIAN_TICKS:015x}"
    return f"{ticks[:12]}6{ticks[12:]}{2 << 62 | made_up.random.getrandbits(62):016x}"


def made_up_uuid7(made_up: Imagination) -> uuid.UUID:
    bits = made_up.random.getrandbits
    return uuid.UUID(int=int(made_up.time() * 1000) << 80 | 7 << 76 | bits(12) << 64 | 2 << 62 | bits(62))
