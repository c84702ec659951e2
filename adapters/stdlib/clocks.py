"""Every clock is a read."""

import datetime
import gc
import os
import time
import types
from collections.abc import Callable
from typing import Any

from redrive.engine.reads import Imagination, read
from redrive.scheduler.rebinding import Replacement, patch_native
from redrive.scheduler.runtimes import threads
from redrive.scheduler.task import here

_WALL = ("time",)
_STEADY = ("monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")


def _reading(name: str, wall: bool, scale: type) -> Callable[..., Any]:
    def for_agent(original: Callable[..., Any], *args: Any) -> Any:
        def invent(made_up: Imagination) -> Any:
            seconds = made_up.time() if wall or args == (time.CLOCK_REALTIME,) else made_up.monotonic()
            return int(seconds * 1e9) if scale is int else seconds

        return read(f"time.{name}", lambda: original(*args), invent)

    return for_agent


def _at_seconds(original: Callable[..., Any], seconds: float | None = None) -> Any:
    return original(time.time() if seconds is None else seconds)


def _asctime(original: Callable[..., Any], *moment: Any) -> Any:
    return original(*moment or [time.localtime()])


def _strftime(original: Callable[..., Any], layout: str, *moment: Any) -> Any:
    return original(layout, *moment or [time.localtime()])


def _sleep(original: Callable[..., Any], seconds: float) -> None:
    threads.sleep(seconds)


def _times(original: Callable[..., Any]) -> os.times_result:
    return os.times_result(
        read("os.times", lambda: list(original()), lambda made_up: [made_up.monotonic()] * 5)
    )


def _datetime_methods() -> list[tuple[Any, Any]]:
    methods = vars(datetime.datetime)
    real_now, real_utcnow = methods["now"], methods["utcnow"]

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> Any:
        return cls.fromtimestamp(time.time(), tz) if here.task else real_now(cls, tz)

    def utcnow(cls: type[datetime.datetime]) -> Any:
        return cls.utcfromtimestamp(time.time()) if here.task else real_utcnow(cls)

    bound_early = [
        each
        for each in gc.get_referrers(datetime.datetime)
        if type(each) is types.BuiltinMethodType and each.__name__ in ("now", "utcnow")
    ]
    patch_native(datetime.datetime, now=classmethod(now), utcnow=classmethod(utcnow))
    return [(each, getattr(datetime.datetime, each.__name__)) for each in bound_early]


def replacements() -> list[tuple[Any, Any]]:
    handlers: dict[Any, Any] = {
        time.gmtime: _at_seconds,
        time.localtime: _at_seconds,
        time.ctime: _at_seconds,
        time.asctime: _asctime,
        time.strftime: _strftime,
        time.sleep: _sleep,
        os.times: _times,
    }
    for clock in (*_WALL, *_STEADY):
        for name, scale in ((clock, float), (f"{clock}_ns", int)):
            if hasattr(time, name):
                handlers[getattr(time, name)] = _reading(name, clock in _WALL, scale)
    return [*((each, Replacement(each, handler)) for each, handler in handlers.items()), *_datetime_methods()]
