"""Runs a tool that is a generator as one call, with a chunk for each item as the agent asks for it."""

import functools
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.streams import LoggedStream


class _Direct:
    """Takes the place of the call outside a run, and just runs each body."""

    def ask(self, body: Body) -> Any:
        return body()

    async def aask(self, body: AsyncBody) -> Any:
        return await body()

    close, aclose = ask, aask


_DIRECT = _Direct()


class _Items:
    """Makes a chunk of each item that a body yields."""

    def __init__(self, call: Call | None) -> None:
        self._call = call
        # Only a tool sees what its own calls yield, so a replay needs none of that.
        self._stream = call and LoggedStream(call.run.streams, "" if call.inner else f"what {call} yielded")

    def chunk(self, item: Any) -> Chunk:
        if not (self._call and self._stream):
            return Chunk(item)
        return Chunk(item, edit=functools.partial(self._stream.item, self._call.seq, item))

    def end(self, *, is_whole: bool = False) -> None:
        if self._stream:
            self._stream.end(is_whole=is_whole)


def relay(call: Call | None, make: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    """Yields the items of the generator that `make` gives, each asked of `call`."""
    asker, items = call or _DIRECT, _Items(call)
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
        while type(answer := asker.ask(advance)) is Chunk:
            try:
                sent, thrown = (yield answer.value), None
            except GeneratorExit:
                asker.close(lambda: generator and generator.close())
                raise
            except BaseException as error:
                thrown = error
        return answer
    finally:
        items.end()


class AsyncRelay:
    """`relay` for an async generator. Those have no `yield from`, so the wrapper loops over `next`."""

    def __init__(self, call: Call | None, make: Callable[[], AsyncGenerator[Any, Any]]) -> None:
        self._asker, self._make, self._items = call or _DIRECT, make, _Items(call)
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
            answer: Chunk | None = await self._asker.aask(advance)
        except BaseException:
            self._items.end()
            raise
        return answer

    async def close(self) -> None:
        self._items.end()
        if self._generator:
            await self._asker.aclose(self._generator.aclose)

    def _first(self) -> Any:
        """Starts the generator hidden from the event loop, which would close it again after the wrapper."""
        self._generator, hooks = self._make(), sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda generator: None)
        try:
            return self._generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)
