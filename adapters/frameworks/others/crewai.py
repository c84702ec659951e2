"""The adapter for what crewai does beside running agents: its event bus, its login and its output filters."""

import sys
from typing import Any

from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient

# Earlier releases may start the bus as they are imported, which makes it the world's, keep the login in
# another module, and filter what is printed.
_RECENT = "1.15.44"


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("crewai.events.event_bus", _adapt_event_bus)
    if patch.is_before(_RECENT):
        patch.when_imported("crewai.cli.shared.token_manager", _adapt_login, since=_RECENT)
        patch.when_imported("crewai.llm", _adapt_streams)


def _adapt_streams(module: Any, patch: Patch) -> None:
    """Its filters pass text on to the real streams, so what goes through them is still the run's output."""
    if patch.has(module, "FilteredStream", since=_RECENT):
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, module.FilteredStream):
                # A stream with a `write` of its own is not taken for a redirection.
                patch.add(stream, "write", stream.write)


def _adapt_login(module: Any, patch: Patch) -> None:
    """Each crew reads a key from a file. The log may not hold it, and crewai rejects its placeholder."""
    cls = patch.get(module, "TokenManager")
    for name in ("__init__", "get_token"):
        patch.wrap(cls, name, ambient)


def _adapt_event_bus(module: Any, patch: Patch) -> None:
    """The bus starts a thread when it is first used, and at exit waits for that thread's loop."""
    cls = patch.get(module, "CrewAIEventsBus")
    if patch.has(cls, "_ensure_executor_initialized", since=_RECENT):
        patch.need(cls, "_executor_initialized", "_loop_thread", "_pending_futures", "_shutting_down")
        # The exit handler is bound already, and flushes first.
        for name in ("flush", "_ensure_executor_initialized"):
            patch.wrap(cls, name, _forgetting_a_stopped_thread)


def _forgetting_a_stopped_thread(method: Any) -> Any:
    """A thread that outlives a replay is stopped, and would be waited for in vain."""

    def checked(bus: Any, /, *args: Any, **kwargs: Any) -> Any:
        if bus._executor_initialized and not bus._shutting_down and not bus._loop_thread.is_alive():
            bus._executor_initialized = False
            bus._pending_futures.clear()
        return method(bus, *args, **kwargs)

    return checked
