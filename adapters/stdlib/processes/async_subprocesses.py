"""Proxies for the subprocesses of asyncio, trio and anyio, each with its own library's methods."""

import asyncio
import functools
import subprocess
from collections.abc import Awaitable, Callable
from types import ModuleType
from typing import Any, ClassVar

import trio

from redrive.adapters.proxies import Method, Remote, caller_module
from redrive.adapters.stdlib.pipes import Communicate, ExactRead, PipeRead, PipeWrite
from redrive.adapters.stdlib.processes import child_output
from redrive.adapters.stdlib.processes.subprocesses import Process, announce, ended
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import Replacement, for_agent
from redrive.scheduler.task import here

# Their processes are another adapter's, or are leaks.
_NOT_OURS = ("mcp.", "anyio.to_process")


class _Stream(Remote):
    """The base of the proxies for a child's async pipes."""

    _type = "process"
    __anext__ = PipeRead("awaited")
    aclose = Method("awaited")

    def __aiter__(self) -> "_Stream":
        return self

    async def __aenter__(self) -> "_Stream":
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


class _Reader(_Stream):
    """A proxy for asyncio's `StreamReader`."""

    _poses_as = asyncio.StreamReader
    read = PipeRead("awaited")
    readline = PipeRead("awaited")
    readuntil = ExactRead("awaited")
    readexactly = ExactRead("awaited")
    at_eof = Method("instant")


class _Writer(_Stream):
    """A proxy for asyncio's `StreamWriter`."""

    _poses_as = asyncio.StreamWriter
    write = PipeWrite("instant")
    writelines = PipeWrite("instant")
    write_eof = Method("instant")
    can_write_eof = Method("instant")
    is_closing = Method("instant")
    close = Method("instant")
    drain = Method("awaited")
    wait_closed = Method("awaited")


class _AsyncioProcess(Process):
    """A proxy for asyncio's `Process`."""

    _poses_as = asyncio.subprocess.Process
    _pipes: ClassVar = {"stdin": _Writer, "stdout": _Reader, "stderr": _Reader}
    wait = Method("awaited", pack=ended)
    communicate = Communicate("awaited", pack=ended)


class _TrioStream(_Stream):
    """A proxy for a pipe of trio's `Process`."""

    receive_some = PipeRead("awaited")
    send_all = PipeWrite("awaited")
    wait_send_all_might_not_block = Method("awaited")
    close = Method("instant")


class _TrioProcess(Process):
    """A proxy for trio's `Process`."""

    _poses_as = trio.Process
    _pipes: ClassVar = dict.fromkeys(("stdin", "stdout", "stderr"), _TrioStream)
    poll = Method("instant", pack=ended)
    wait = Method("awaited", pack=ended)

    @functools.cached_property
    def stdio(self) -> Any:
        return trio.StapledStream(self.stdin, self.stdout) if self.stdin and self.stdout else None


class _AnyioStream(_Stream):
    """A proxy for a pipe of anyio's `Process`."""

    receive = PipeRead("awaited")
    send = PipeWrite("awaited")


class _AnyioProcess(Process):
    """A proxy for anyio's `Process`."""

    _pipes: ClassVar = dict.fromkeys(("stdin", "stdout", "stderr"), _AnyioStream)
    wait = Method("awaited", pack=ended)
    aclose = Method("awaited", pack=ended)

    async def __aenter__(self) -> "_AnyioProcess":
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def _starter(
    kind: type[Process], *, spread: bool = False, default: int | None = None
) -> Callable[..., Awaitable[Any]]:
    """Makes the handler of a function that starts a process. With `spread`, each word is its own argument."""

    async def start(original: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if not (here.task and current_run()):
            return await original(*args, **options)
        command = list(args) if spread else args[0] if args else options.get("command", options.get("cmd"))
        call = announce(command, options)
        process = kind(call.name)

        async def body() -> dict[str, Any]:
            with child_output.captured(options, default) as piped:
                return process._started(await original(*args, **piped))

        return process._adopt(command, await call.aask(body))

    def handler(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if caller_module().startswith(_NOT_OURS):
            return original(*args, **options)
        return start(original, args, options)

    return handler


def adapt_anyio(module: ModuleType, patch: Patch) -> None:
    starter = _starter(_AnyioProcess, default=subprocess.PIPE)
    patch.wrap(module, "open_process", lambda original: Replacement(original, starter))


def adapt(patch: Patch) -> None:
    handlers: dict[Any, Any] = {
        asyncio.create_subprocess_exec: _starter(_AsyncioProcess, spread=True),
        asyncio.create_subprocess_shell: _starter(_AsyncioProcess),
        trio.lowlevel.open_process: _starter(_TrioProcess),
    }
    patch.rebind(*for_agent(handlers))
