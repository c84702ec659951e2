"""The background check: a server replays some of its own runs, to learn early if they cannot be."""

from redrive._checking.checker import counts, expect_runs, submit, wait_at_exit
from redrive._checking.routes import is_due, route_of

__all__ = ["counts", "expect_runs", "is_due", "route_of", "submit", "wait_at_exit"]
