"""Adapts numpy's global generator, and those from `default_rng`.

What is logged is the generator's state before a draw, and only if someone else has moved it since the agent's
last. So a million numbers cost no more than one.
"""

import _thread
import functools
import weakref
from collections.abc import Callable
from typing import Any

from numpy.random import Generator as NumpysGenerator

from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import Replacement, for_agent
from redrive.scheduler.task import acting_as, here
from redrive.store import codec


class _Watched:
    """The state of one generator, which is a read before each of the agent's draws."""

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], None]) -> None:
        self._get, self._put = get, put
        # Keeps a body's draw from coming between the reading and the agent's draw.
        self._lock = _thread.RLock()
        self._left_by: tuple[weakref.ref[Any], bytes] | None = None

    def draw(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            if (task := here.task) is None:
                return method(*args, **kwargs)
            run = weakref.ref(task.scheduler.world)

            def moved() -> Any:
                return None if self._left_by == (run, codec.encode(state := self._get())) else state

            if (state := read("numpy.random", moved, lambda made_up: None)) is not None:
                self._put(state)
            with acting_as(None):
                try:
                    return method(*args, **kwargs)
                finally:
                    self._left_by = run, codec.encode(self._get())


class Generator(NumpysGenerator):
    """The generator that the agent gets from `default_rng`."""

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(bit_generator)
        self._watched = _Watched(
            lambda: bit_generator.state, functools.partial(setattr, bit_generator, "state")
        )


def _drawing(method: Any) -> Callable[..., Any]:
    @functools.wraps(method)
    def draw(self: Generator, *args: Any, **kwargs: Any) -> Any:
        return self._watched.draw(method, self, *args, **kwargs)

    return draw


class _Global(Replacement):
    """A replacement for a function of the global generator. Bodies go through it too, for the lock."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._for_agent(self._original, *args, **kwargs)


def adapt(module: Any, patch: Patch) -> None:
    for name, method in vars(module.Generator).items():
        if callable(method) and not name.startswith("_") and name != "spawn":
            patch.add(Generator, name, _drawing(method))
    patch.need(module.Generator, "bit_generator")
    patch.need(module.BitGenerator, "state")
    watched = _Watched(functools.partial(module.get_state, legacy=False), module.set_state)

    def default_rng(original: Callable[..., Any], seed: Any = None) -> Any:
        made = original(seed)
        return made if made is seed else Generator(made.bit_generator)

    functions = [getattr(module, name) for name in module.mtrand.__all__ if name != "RandomState"]
    drawing = [each for each in functions if each.__name__ not in ("seed", "set_state", "set_bit_generator")]
    patch.rebind(*for_agent({module.default_rng: default_rng}))
    patch.rebind(*for_agent(dict.fromkeys(drawing, watched.draw), _Global))
