"""Generators as calls: each item is asked for when the agent wants it."""

import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from redrive.engine.answers import Chunk
from redrive.engine.calls import AsyncBody, Body, Call
from redrive.engine.trickle import Trickle


class _Direct:
    """Stands in for the call where there is no run."""

    def ask(self, body: Body) -> Any:
        return body()

    async def aask(self, body: AsyncBody) -> Any:
        return await body()

    close, aclose = ask, aask


DIRECT = _Direct()


def _chunker(call: Call | None) -> Callable[[Any], Chunk]:
    return Trickle(call.run.secrets).chunk if call else Chunk


def relay(call: Call | None, make: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    door, chunk = call or DIRECT, _chunker(call)
    generator: Any = None
    sent: Any = None
    thrown: BaseException | None = None

    def advance() -> Any:
        nonlocal generator
        generator = generator or make()
        try:
            return chunk(generator.throw(thrown) if thrown else generator.send(sent))
        except StopIteration as stop:
            return stop.value

    while type(answer := door.ask(advance)) is Chunk:
        try:
            sent, thrown = (yield answer.value), None
        except GeneratorExit:
            door.close(lambda: generator and generator.close())
            raise
        except BaseException as error:
            thrown = error
    return answer


class AsyncRelay:
    """There is no `yield from` for async generators, so the wrapper's own body loops over this."""

    def __init__(self, call: Call | None, make: Callable[[], AsyncGenerator[Any, Any]]) -> None:
        self._door, self._make, self._chunk = call or DIRECT, make, _chunker(call)
        self._generator: AsyncGenerator[Any, Any] | None = None

    async def next(self, sent: Any, thrown: BaseException | None) -> Chunk | None:
        async def advance() -> Chunk | None:
            try:
                if self._generator is None:
                    return self._chunk(await self._first())
                return self._chunk(
                    await (self._generator.athrow(thrown) if thrown else self._generator.asend(sent))
                )
            except StopAsyncIteration:
                return None

        answer: Chunk | None = await self._door.aask(advance)
        return answer

    async def close(self) -> None:
        if self._generator:
            await self._door.aclose(self._generator.aclose)

    def _first(self) -> Any:
        """The wrapper closes the generator. Hidden from the loop, it is not closed a second time."""
        self._generator, hooks = self._make(), sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda generator: None)
        try:
            return self._generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)
