"""Delta encoding: stores a large value as copies from an earlier one, its base, plus what is new in it.

A value of 1 KiB to 32 MiB is written so. Its base is the likeliest of the task's last four values with the
same kind, name and field, and the latest from any task. Only long runs are sought, at the speed of memcmp, so
that a resent history is never indexed. Short repeats are left to zstd's 1 MiB window.
"""

import zlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from redrive.store.format.chain import MIB, Damaged

MAX_BASES = 16384
MAX_BASE_BYTES = 64 * MIB
SMALLEST = 1024

_LARGEST = MAX_BASE_BYTES // 2
# One task may take turns between several conversations with the same model.
_SLOTS_PER_TASK = 4
_TOPICS = 1024

# For the search for shared runs.
_PROBE = 64
_NEAR = 32 << 10
_FAR_AFTER = 2 << 10
_FAR_SEARCHES = 12
_SAMPLES = 8


class _Slots:
    """The values that deltas may copy from. The writer and the reader must drop the same ones."""

    def __init__(self) -> None:
        self.values: OrderedDict[int, bytes] = OrderedDict()
        self._bytes = 0

    def put(self, slot: int, value: bytes) -> None:
        self._bytes += len(value) - len(self.values.pop(slot, b""))
        self.values[slot] = value
        while self._bytes > MAX_BASE_BYTES or len(self.values) > MAX_BASES:
            self._bytes -= len(self.values.popitem(last=False)[1])


def _hash(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


class DeltaEncoder:
    """Picks a base for each value, and writes the delta.

    Names are hashed to bound memory: a collision costs only compression.
    """

    def __init__(self) -> None:
        self._slots = _Slots()
        self._turn: dict[int, int] = {}
        self._latest: dict[int, int] = {}

    def encode(self, task: str, topic: str, value: bytes, literals: list[bytes]) -> tuple[str, int]:
        """Add the new bytes of `value` to `literals`; return its recipe, as JSON, and the bytes copied."""
        if len(value) > _LARGEST:
            literals.append(value)
            return str(len(value)), 0
        owner, shared = _hash(f"{task} {topic}") % (1 << 16), _hash(topic) % _TOPICS
        turn = self._turn[owner] = self._turn.get(owner, -1) + 1
        own = [owner * _SLOTS_PER_TASK + (turn - age) % _SLOTS_PER_TASK for age in range(_SLOTS_PER_TASK + 1)]
        # Frameworks often give each turn of a chat a task of its own, so the topic's latest is tried too.
        source = self._best([*own[1:], self._latest.get(shared, own[0])], value)
        recipe: list[int] = [own[0], source]
        done = copied = 0
        for at, offset, length in shared_runs(self._slots.values[source], value) if source >= 0 else ():
            literals.append(value[done:at])
            recipe += (at - done, offset, length)
            done = at + length
            copied += length
        literals.append(value[done:])
        recipe.append(len(value) - done)
        self._slots.put(own[0], value)
        self._latest[shared] = own[0]
        return f"[{','.join(map(str, recipe))}]", copied

    def _best(self, slots: list[int], value: bytes) -> int:
        best, best_score = -1, -1
        for slot in dict.fromkeys(slots):
            base = self._slots.values.get(slot)
            if base is not None and len(base) > best_score and (score := likeness(base, value)) > best_score:
                best, best_score = slot, score
        return best


class DeltaDecoder:
    """Rebuilds values from their deltas, which it must be given in the order they were written."""

    def __init__(self) -> None:
        self._slots = _Slots()

    def decode(self, recipe: Any, take: Callable[[int], memoryview], room: int) -> tuple[bytes, int]:
        """The value of a list recipe, at most `room` bytes long, and how many of them were copied."""
        if type(recipe) is not list or not recipe or len(recipe) % 3 or {*map(type, recipe)} != {int}:
            raise Damaged("a delta is malformed")
        slot, source, *steps = recipe
        if min(steps) < 0 or sum(steps[::3]) + sum(steps[2::3]) > room:
            raise Damaged("a delta expands past the limit for an event")
        base = memoryview(self._slots.values.get(source, b""))
        parts = [take(steps[0])]
        for offset, length, new in zip(steps[1::3], steps[2::3], steps[3::3], strict=True):
            if offset + length > len(base):
                raise Damaged("a delta copies from outside its base")
            parts += (base[offset : offset + length], take(new))
        value = b"".join(parts)
        self._slots.put(slot, value)
        return value, sum(steps[2::3])


def likeness(base: bytes, value: bytes) -> int:
    """A quick estimate of how many bytes of `base` are in `value`."""
    step = len(base) // _SAMPLES
    found = 0
    for at in range(step // 2, step * _SAMPLES, step):
        found += _find_near(value, base[at : at + _PROBE], at) >= 0
    return found * step


def shared_runs(base: bytes, value: bytes) -> list[tuple[int, int, int]]:
    """Runs of `value` that are in `base`, in order: (offset in value, offset in base, length)."""
    runs: list[tuple[int, int, int]] = []
    view = memoryview(base)
    done = base_done = gap = 0
    # The budgets keep the cost linear whatever the content.
    far_searches = _FAR_SEARCHES
    for _ in range(64 + len(value) // 1024):
        at = done + gap
        probe = value[at : at + _PROBE]
        if len(probe) < _PROBE:
            break
        source = _find_near(
            base, probe, base_done + gap if base.startswith(probe, base_done + gap) else base_done
        )
        if source < 0 and gap >= _FAR_AFTER and far_searches:
            far_searches -= 1
            source = base.find(probe)
        if source < 0:
            gap += max(_PROBE // 2, gap // 2)
            continue
        before = _run_before(view, source, value, at, min(gap, source))
        after = _run_after(view, source, value, at)
        runs.append((at - before, source - before, before + after))
        done, base_done, gap = at + after, source + after, 0
    return runs


def _find_near(data: bytes, probe: bytes, at: int) -> int:
    found = data.find(probe, at, at + _NEAR)
    return found if found >= 0 else data.rfind(probe, max(0, at - _NEAR // 8), at + len(probe))


def _run_after(base: memoryview, source: int, value: bytes, at: int) -> int:
    length, step = 0, 1 << 16
    limit = min(len(base) - source, len(value) - at)
    while step:
        end = length + step
        if end <= limit and value.startswith(base[source + length : source + end], at + length):
            length = end
        else:
            step >>= 1
    return length


def _run_before(base: memoryview, source: int, value: bytes, at: int, limit: int) -> int:
    length, step = 0, 1 << limit.bit_length()
    while step:
        end = length + step
        if end <= limit and value.startswith(base[source - end : source - length], at - end):
            length = end
        else:
            step >>= 1
    return length
