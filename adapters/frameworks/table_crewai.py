"""crewai's event bus starts a thread when it is first used, and at exit waits for that thread's loop."""

import functools
from typing import Any


def adapt_event_bus(module: Any) -> None:
    cls = module.CrewAIEventsBus
    # The exit handler is bound already, and flushes first.
    for name in ("flush", "_ensure_executor_initialized"):
        setattr(cls, name, _forgetting_a_stopped_thread(getattr(cls, name)))


def _forgetting_a_stopped_thread(method: Any) -> Any:
    """A thread that outlives a replay is stopped, and would be waited for in vain."""

    @functools.wraps(method)
    def checked(bus: Any, /, *args: Any, **kwargs: Any) -> Any:
        if bus._executor_initialized and not bus._shutting_down and not bus._loop_thread.is_alive():
            bus._executor_initialized = False
            bus._pending_futures.clear()
        return method(bus, *args, **kwargs)

    return checked
