"""Makes every clock of `time`, `datetime` and `os` a read, and `time.sleep` a timer of the scheduler."""

import datetime
import gc
import os
import sys
import time
import types
from collections.abc import Callable
from typing import Any

from redrive.engine.run.import_reads import AlsoAtImport, current_import
from redrive.engine.run.reads import ReadInventor, read
from redrive.scheduler import real
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.runtimes.threads import threads
from redrive.scheduler.task import here

_WALL = ("time",)
_STEADY = ("monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")


def _reading(name: str, wall: bool, scale: type) -> Callable[..., Any]:
    def reading(original: Callable[..., Any], *args: Any) -> Any:
        def invent(made_up: ReadInventor) -> Any:
            seconds = made_up.time() if wall or args == (time.CLOCK_REALTIME,) else made_up.monotonic()
            return int(seconds * 1e9) if scale is int else seconds

        return read(f"time.{name}", lambda: original(*args), invent)

    return reading


_read_time = _reading("time", True, float)


def _now() -> float:
    """Reads the wall clock as native code does, which no mock of `time.time` reaches."""
    now: float = _read_time(real.time)
    return now


def _at_seconds(original: Callable[..., Any], seconds: float | None = None) -> Any:
    return original(_now() if seconds is None else seconds)


def _asctime(original: Callable[..., Any], *moment: Any) -> Any:
    return original(*moment or [real.localtime(_now())])


def _strftime(original: Callable[..., Any], layout: str, *moment: Any) -> Any:
    return original(layout, *moment or [real.localtime(_now())])


def _sleep(original: Callable[..., Any], seconds: float) -> None:
    threads.sleep(seconds)


def _times(original: Callable[..., Any]) -> os.times_result:
    return os.times_result(
        read("os.times", lambda: list(original()), lambda made_up: [made_up.monotonic()] * 5)
    )


def _is_logged() -> bool:
    return bool(here.task or current_import())


def _adapt_datetime(patch: Patch) -> None:
    date, methods = datetime.date, vars(datetime.datetime)
    real_now, real_utcnow, real_today = methods["now"], methods["utcnow"], vars(date)["today"]

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> Any:
        return cls.fromtimestamp(_now(), tz) if _is_logged() else real_now(cls, tz)

    def utcnow(cls: type[datetime.datetime]) -> Any:
        return cls.utcfromtimestamp(_now()) if _is_logged() else real_utcnow(cls)

    def today(cls: type[datetime.date]) -> Any:
        """The native one asks `time.time`, except for a plain date from Python 3.15."""
        is_native = cls is date and sys.version_info >= (3, 15)
        return cls.fromtimestamp(_now() if is_native else time.time()) if _is_logged() else real_today(cls)

    own = {"now": now, "utcnow": utcnow, "today": today}
    for name, method in own.items():
        patch.set(datetime.date if method is today else datetime.datetime, name, classmethod(method))
    for early in gc.get_referrers(datetime.datetime, datetime.date):
        if type(early) is types.BuiltinMethodType and early.__name__ in own:
            patch.rebind((early, types.MethodType(own[early.__name__], early.__self__)))


def adapt(patch: Patch) -> None:
    handlers: dict[Any, Any] = {
        time.gmtime: _at_seconds,
        time.localtime: _at_seconds,
        time.ctime: _at_seconds,
        time.asctime: _asctime,
        time.strftime: _strftime,
        os.times: _times,
    }
    for clock in (*_WALL, *_STEADY):
        for name, scale in ((clock, float), (f"{clock}_ns", int)):
            if hasattr(time, name):
                handlers[getattr(time, name)] = _reading(name, clock in _WALL, scale)
    patch.rebind(*for_agent(handlers, AlsoAtImport), *for_agent({time.sleep: _sleep}))
    _adapt_datetime(patch)
