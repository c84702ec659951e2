"""Libraries' variables that have one value for each loop, such as a limiter of worker threads."""

from typing import Any

from redrive.scheduler.core import scheduler_of
from redrive.scheduler.task import here


class OneEach:
    """Splits such a variable: one value for the world, and one for each run's agent."""

    def __init__(self, worlds: Any) -> None:
        # Before anyio 4.10, variables of one name are one variable.
        self._worlds, self._agents = worlds, type(worlds)(f"the agent's {id(self)}")

    def __getattr__(self, name: str) -> Any:
        if here.task is None:
            return getattr(self._worlds, name)
        scheduler = scheduler_of(here.task)
        if scheduler.main.is_guest and here.thread is scheduler.main:
            return getattr(scheduler.variables.setdefault(self, _Variable()), name)
        return getattr(self._agents, name)


class _Variable:
    """A plain holder with a loop variable's interface."""

    def __init__(self) -> None:
        self._value: tuple[Any, ...] = ()

    def get(self, *default: Any) -> Any:
        # An IndexError is the LookupError that callers expect.
        return (self._value + default)[0]

    def set(self, value: Any) -> None:
        self._value = (value,)
