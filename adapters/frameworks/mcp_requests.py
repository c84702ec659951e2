"""Which of an MCP session's requests are calls, and under what names."""

from typing import Any

import attrs

from redrive.engine.calls import Call, Effect, begin, current_body, current_run
from redrive.scheduler.task import acting_as, here

_READS = ("initialize", "ping", "discover", "list", "read", "get", "complete", "listen")


@attrs.frozen
class Route:
    """How a session's requests reach the other end. The default is for one that is older than the run."""

    # The agent's side of a connection that the world holds.
    listener: Any = None
    # With both ends in the agent, as for a server in this process, nothing crosses to the world.
    is_local: bool = False
    # The call whose body opened the session.
    opener: Call | None = None

    @classmethod
    def without_connection(cls) -> "Route":
        return cls(is_local=is_agent(), opener=current_body())

    def begin(self, method: str, params: Any) -> Call | None:
        call = None if self.is_local else _begin(method, params)
        if call and not call.inner and self.opener and self.opener.run is call.run:
            _report_left_open(self.opener.outermost)
        return call


def is_agent() -> bool:
    return bool(here.task and current_run())


def route_of(sender: Any) -> Route:
    return getattr(sender, "_redrive_route", None) or Route()


def set_route(sender: Any, route: Route) -> None:
    sender._redrive_route = route


def _begin(method: str, params: Any) -> Call | None:
    # `_meta` has the client's version and trace ids, which change with the process.
    args = {key: value for key, value in (params or {}).items() if key != "_meta"}
    if method == "tools/call" and isinstance(args.get("name"), str):
        name, arguments = args.pop("name"), args.pop("arguments", None) or {}
        return begin("tool", name, "write", lambda: arguments | ({"_mcp": args} if args else {}))
    is_read = method.startswith("notifications/") or method.rpartition("/")[2] in _READS
    effect: Effect = "read" if is_read else "write"
    return begin("mcp", f"mcp {method}", effect, lambda: args)


def _report_left_open(call: Call) -> None:
    """A replay finds no such session, and so would connect where the recording did not."""
    text = f"the agent used an MCP session that the tool {call.name} left open"
    with acting_as(None):
        call.run.warn_of(call.task, "memory", f"{text}; connect before that tool, or use --open {call.name}")
