"""Generators as calls: each item is asked for when the agent wants it."""

import functools
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.secrets.streams.logged_stream import LoggedStream


class _Direct:
    """Stands in for the call where there is no run."""

    def ask(self, body: Body) -> Any:
        return body()

    async def aask(self, body: AsyncBody) -> Any:
        return await body()

    close, aclose = ask, aask


DIRECT = _Direct()


class _Items:
    """Makes a chunk of each item that a body yields."""

    def __init__(self, call: Call | None) -> None:
        self._call = call
        # Only a tool sees what its own calls yield, so a replay needs none of that.
        self._stream = call and LoggedStream(call.run, "" if call.inner else f"what {call} yielded")

    def chunk(self, item: Any) -> Chunk:
        if not (self._call and self._stream):
            return Chunk(item)
        return Chunk(item, edit=functools.partial(self._stream.item, self._call.seq, item))

    def end(self, *, is_whole: bool = False) -> None:
        if self._stream:
            self._stream.end(is_whole=is_whole)


def relay(call: Call | None, make: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    door, items = call or DIRECT, _Items(call)
    generator: Any = None
    sent: Any = None
    thrown: BaseException | None = None

    def advance() -> Any:
        nonlocal generator
        generator = generator or make()
        try:
            return items.chunk(generator.throw(thrown) if thrown else generator.send(sent))
        except StopIteration as stop:
            items.end(is_whole=True)
            return stop.value

    try:
        while type(answer := door.ask(advance)) is Chunk:
            try:
                sent, thrown = (yield answer.value), None
            except GeneratorExit:
                door.close(lambda: generator and generator.close())
                raise
            except BaseException as error:
                thrown = error
        return answer
    finally:
        items.end()


class AsyncRelay:
    """There is no `yield from` for async generators, so the wrapper's own body loops over this."""

    def __init__(self, call: Call | None, make: Callable[[], AsyncGenerator[Any, Any]]) -> None:
        self._door, self._make, self._items = call or DIRECT, make, _Items(call)
        self._generator: AsyncGenerator[Any, Any] | None = None

    async def next(self, sent: Any, thrown: BaseException | None) -> Chunk | None:
        async def advance() -> Chunk | None:
            try:
                if self._generator is None:
                    return self._items.chunk(await self._first())
                return self._items.chunk(
                    await (self._generator.athrow(thrown) if thrown else self._generator.asend(sent))
                )
            except StopAsyncIteration:
                self._items.end(is_whole=True)
                return None

        try:
            answer: Chunk | None = await self._door.aask(advance)
        except BaseException:
            self._items.end()
            raise
        return answer

    async def close(self) -> None:
        self._items.end()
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
