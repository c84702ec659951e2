"""Finds what a value shares with an earlier one.

It looks only for long runs, at the speed of memcmp, so that a resent history is never indexed.
Short repeats are left to zstd.
"""

_PROBE = 64
_NEAR = 32 << 10
_FAR_AFTER = 2 << 10
_FAR_SEARCHES = 12
_SAMPLES = 8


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
