"""The frames of a coroutine that is waiting, down to what it waits in."""

import gc
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

Frames = list[tuple[FrameType, int]]
# The attributes that hold its frame, and what it waits for.
_SUSPENDED: dict[type, tuple[str, str]] = {
    CoroutineType: ("cr_frame", "cr_await"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
}
# These tell only the collector what they wrap.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


def awaited_frames(coroutine: Any) -> Frames:
    frames = []
    while coroutine is not None:
        if (names := _SUSPENDED.get(type(coroutine))) and (frame := getattr(coroutine, names[0])):
            frames.append((frame, frame.f_lineno))
            coroutine = getattr(coroutine, names[1])
        elif type(coroutine).__name__ in _WRAPPERS:
            coroutine = next((each for each in gc.get_referents(coroutine) if type(each) in _SUSPENDED), None)
        else:
            break
    return frames
