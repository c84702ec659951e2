"""Standard input: `input()`, `getpass()` and each read of `sys.stdin` are calls."""

import _thread
import builtins
import contextlib
import getpass
import io
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from redrive.adapters.proxies import Remote, caller_module, leak
from redrive.adapters.stdlib.pipes import PipeRead, for_the_log, next_read
from redrive.engine.run.calls import Call, begin
from redrive.engine.run.output import Printer
from redrive.engine.run.reads import Kind, read
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.streams.scanner import as_kind
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent

_users: list[None] = []
_swapping = _thread.allocate_lock()


class Readable(Remote):
    """A proxy for a readable pipe or stream."""

    read = PipeRead("blocks")
    read1 = PipeRead("blocks")
    readline = PipeRead("blocks")
    readlines = PipeRead("blocks")

    def __iter__(self) -> "Readable":
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> "Readable":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _Stdin(Readable):
    """The proxy for `sys.stdin`. Unlike others, it has a real stream in a replay too, which is never read."""

    _type = "input"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name in ("buffer", "raw"):
            return vars(self).setdefault(name, _Stdin(self._label, found))
        if name in ("peek", "readinto", "readinto1", "readall", "detach") or (
            name == "fileno" and _is_waiting_on_it(sys._getframe(1))
        ):
            leak(f"using .{name} of standard input", "use read, readline or input")
        return found

    def isatty(self) -> Any:
        return read("stdin is a terminal", self._real.isatty, kind=Kind.SETTING)


def _is_waiting_on_it(caller: FrameType) -> bool:
    """Whether the caller will poll the descriptor. Most code wants it only to ask about the terminal."""
    return "select" in caller.f_code.co_names or caller_module().startswith(("asyncio", "selectors"))


def log_as_shown(call: Call, text: str) -> None:
    """Logs text that reached the terminal without passing `sys.stdout`, so that a replay shows it too."""
    writer = Printer("stdout", call.task.path, call.seq, call.run.output.agent_writes)
    call.run.output.add(writer, text.encode(errors="replace"))


def _input(original: Callable[..., str], prompt: object = "", /) -> Any:
    # An agent that has put its own text in standard input's place reads its own state.
    own = issubclass(type(sys.stdin), io.StringIO)
    text = str(prompt)
    call = None if own else begin("input", "input", "read", lambda: {"prompt": text})
    if call is None:
        return original(text)
    typed: list[str] = []

    def body() -> str:
        typed.append(line := original(text))
        if sys.stdin.isatty() and sys.stdout.isatty():
            log_as_shown(call, f"{text}{line}\n")
        return fields(call.run.files.standard_input.feed(call.seq, [to_bytes(line), b"\n"], fields))["value"]

    def fields(texts: list[bytes]) -> dict[str, str]:
        return {"value": as_kind(str, texts[0])}

    logged = call.ask(body)
    return typed[0] if typed else logged


def read_descriptor(original: Callable[[int, int], bytes], size: int) -> Any:
    """Performs `os.read(0, size)` as a call."""
    own: list[bytes] = []

    def once() -> Any:
        if (call := begin("input", "stdin read", "read", lambda: {"args": [size]})) is None:
            return original(0, size)

        def body() -> Any:
            own.append(original(0, size))
            return for_the_log(call.run.files.standard_input, call, own[0])

        logged = call.ask(body)
        return own[0] if own else logged

    return next_read(once)


def _getpass(original: Callable[..., str], prompt: str = "Password: ", *args: Any, **kwargs: Any) -> Any:
    call = begin("input", "getpass", "read", lambda: {"prompt": prompt})
    if call is None:
        return original(prompt, *args, **kwargs)
    typed: list[str] = []

    def body() -> str:
        typed.append(original(prompt, *args, **kwargs))
        return call.run.secrets.hide(typed[0], "password")

    placeholder = call.ask(body)
    return typed[0] if typed else placeholder


@contextlib.contextmanager
def captured() -> Iterator[None]:
    """Puts a proxy in `sys.stdin`. The stream itself cannot be hooked: looping over it looks up no method."""
    with _swapping:
        _users.append(None)
        if sys.stdin is not None and type(sys.stdin) is not _Stdin:
            sys.stdin = _Stdin("stdin", sys.stdin)
    try:
        yield
    finally:
        with _swapping:
            _users.pop()
            stream: Any = sys.stdin
            if not _users and type(stream) is _Stdin:
                sys.stdin = stream._real


def adapt(patch: Patch) -> None:
    patch.rebind(*for_agent({builtins.input: _input, getpass.getpass: _getpass}))
