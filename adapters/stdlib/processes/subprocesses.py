"""Hooks `subprocess`, `os.system` and signals to a process id.

Starting a process is a write, and each later use of it is a call of its own. In a replay, a recorded process
id may belong to anyone.
"""

import io
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from redrive.adapters.proxies import Method, Remote, attach, caller_module, leak
from redrive.adapters.stdlib import machine
from redrive.adapters.stdlib.environment import unlogged_values
from redrive.adapters.stdlib.files import paths
from redrive.adapters.stdlib.pipes import Communicate, CountedWrite, PipeWrite, whole_output
from redrive.adapters.stdlib.processes import child_output
from redrive.adapters.stdlib.stdin import Readable
from redrive.engine.child_inputs.digests import note_start
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call, Effect, begin, current_body, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, here

_POSITIONAL = (
    *("args", "bufsize", "executable", "stdin", "stdout", "stderr", "preexec_fn", "close_fds"),
    *("shell", "cwd", "env", "universal_newlines"),
)
# These work a process's descriptors themselves. Where no adapter is above them, they are leaks.
_NOT_OURS = ("asyncio.unix_events", "trio._subprocess", "multiprocessing.", "mcp.")

_children: weakref.WeakKeyDictionary[ActiveRun, set[int]] = weakref.WeakKeyDictionary()


def ended(value: Any) -> Any:
    """Lets a child's output out before the agent hears that the child has ended."""
    child_output.drain()
    return value


class Process(Remote):
    """The base of the proxies for a child process."""

    _type = "process"
    _attributes = ("returncode",)
    _pipes: ClassVar[dict[str, Callable[[str], Remote]]]
    send_signal = Method("instant", "write")
    terminate = Method("instant", "write")
    kill = Method("instant", "write")

    def _started(self, real: Any) -> dict[str, Any]:
        attach(self, real)
        return {"pid": real.pid, "pipes": [name for name in self._pipes if getattr(real, name) is not None]}

    def _adopt(self, command: Any, started: dict[str, Any]) -> "Process":
        if run := current_run():
            _children.setdefault(run, set()).add(started["pid"])
        vars(self).update(dict.fromkeys(self._pipes), args=command, pid=started["pid"])
        for name in started["pipes"]:
            pipe = vars(self)[name] = self._pipes[name](f"{self._label} {name}")
            attach(pipe, getattr(self._real, name, None))
        return self


class _Pipe(Readable):
    """A proxy for a pipe of `subprocess.Popen`."""

    _type = "process"
    _attributes = ("closed", "encoding", "errors", "line_buffering", "mode", "name")
    write = CountedWrite("blocks")
    writelines = PipeWrite("blocks")
    flush = Method("blocks", "write")
    close = Method("blocks")
    readable = Method("instant")
    writable = Method("instant")
    seekable = Method("instant")
    isatty = Method("instant")

    def _dealloc_warn(self, source: object) -> None:
        """A wrapper asks for this as it is collected."""


class _Popen(Process):
    """A proxy for `subprocess.Popen`."""

    _poses_as = subprocess.Popen
    _pipes: ClassVar = dict.fromkeys(("stdin", "stdout", "stderr"), _Pipe)
    poll = Method("blocks", pack=ended)
    wait = Method("blocks", pack=ended)
    communicate = Communicate("blocks", pack=ended)
    __exit__ = Method("blocks", pack=ended)

    def __enter__(self) -> "_Popen":
        return self

    def __repr__(self) -> str:
        return _repr(self) if "args" in vars(self) else super().__repr__()


_repr: Callable[[Any], str] = subprocess.Popen.__repr__


def _pipe_class(name: str, options: dict[str, Any]) -> type:
    if any(map(options.get, ("text", "universal_newlines", "encoding", "errors"))):
        return io.TextIOWrapper
    if options.get("bufsize") == 0:
        return io.FileIO
    return io.BufferedWriter if name == "stdin" else io.BufferedReader


def begin_process(command: Any, options: dict[str, Any]) -> Call | None:
    is_ours = here.task and current_run() and not caller_module().startswith(_NOT_OURS)
    return announce(command, options) if is_ours else None


def announce(command: Any, options: dict[str, Any]) -> Call:
    """Begins the call that starts a process, logging its command without local paths."""
    run = current_run()
    assert run

    def plain(word: Any) -> Any:
        if not isinstance(word, str | bytes | os.PathLike):
            return word
        return "python" if (text := os.fsdecode(word)) == sys.executable else paths.short(run, text)

    words = list(map(plain, command)) if isinstance(command, list | tuple) else plain(command)
    with acting_as(None):
        in_shell = (word.strip("\"'") for word in str(words).split())
        run.secrets.learn_command_line(words if isinstance(words, list) else in_shell)
    program = str(words[0] if words and isinstance(words, list) else words).split()[:1] or [""]
    logged = {key: plain(options[key]) for key in ("cwd", "executable") if options.get(key)}
    logged |= {key: options[key] for key in ("input", "shell") if options.get(key)}
    if (env := options.get("env")) is not None:
        logged |= {"env": added} if (added := unlogged_values.for_child(run, env)) else {}
        options["env"] = unlogged_values.without_stand_ins(env)
    call = begin(
        "process", f"process {os.path.basename(program[0])}", "write", lambda: {"args": words, **logged}
    )
    assert call
    return call


def _named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    options = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
    if not isinstance(command := options.get("args"), str | bytes | os.PathLike | list | tuple | None):
        options["args"] = list(command)
    return options


def _new_popen(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """Replaces `Popen.__new__`. A subclass is left to start its process itself, which is a leak."""
    if call := current_body():
        note_start(call, dict(zip(_POSITIONAL, args, strict=False)) | kwargs)
    if here.task is None or cls is not _Popen._poses_as or not (args or "args" in kwargs):
        return object.__new__(cls)
    options = _named(args, kwargs)
    if (call := begin_process(options["args"], options)) is None:
        return object.__new__(cls)
    process = _Popen(call.name)

    def body() -> dict[str, Any]:
        with child_output.captured(options) as piped:
            return process._started(cls(**piped))

    process._adopt(options["args"], call.ask(body))
    for name in process._pipes:
        if (pipe := vars(process)[name]) is not None:
            vars(pipe)["_poses_as"] = _pipe_class(name, options)
    return process


def _run(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    options = _named(args, kwargs)
    if (call := begin_process(options.get("args"), options)) is None:
        return original(**options)

    def body() -> dict[str, Any]:
        with child_output.captured(options) as piped:
            done = original(**piped)
        own.update(stdout=done.stdout)
        return {
            "returncode": done.returncode,
            "stdout": whole_output(call, done.stdout),
            "stderr": done.stderr,
        }

    own: dict[str, Any] = {}
    logged = call.ask(body)
    return subprocess.CompletedProcess(options.get("args", ""), **logged | own)


def _system(original: Callable[..., int], command: Any) -> Any:
    if (call := begin_process(command, {"shell": True})) is None:
        return original(command)

    def body() -> int:
        with child_output.captured({}) as piped:
            code = subprocess.call(command, shell=True, close_fds=False, **piped)
        return -code if code < 0 else code << 8

    return call.ask(body)


def _call(effect: Effect, original: Callable[..., Any], pid: int, *args: Any) -> Any:
    def body() -> Any:
        answer = original(pid, *args)
        child_output.drain()
        return answer

    call = begin("process", f"os.{original.__name__}", effect, lambda: {"pid": pid, "args": list(args)})
    return call.ask(body) if call else original(pid, *args)


def _signal(original: Callable[..., None], pid: int, *args: Any) -> Any:
    if _is_child(pid):
        return _call("write", original, pid, *args)
    real, group = machine.real_pid(pid), os.getpgrp()
    is_group = real in ((0, group) if original.__name__ == "killpg" else (0, -group))
    if not is_group and real == os.getpid():
        return original(real, *args)
    # A replay has other ids for these, and a signal to the group reaches the agent itself.
    if is_group or real in (os.getppid(), group) or caller_module().startswith("multiprocessing."):
        if any(args):
            leak("a signal to a process that the agent did not start")
        return original(real, *args)
    return _call("write", original, pid, *args)


def _signal_by_descriptor(original: Callable[..., None], *args: Any) -> None:
    leak("a signal through a process's descriptor", "use os.kill")
    original(*args)


def _ask_about(original: Callable[..., Any], pid: int, *args: Any) -> Any:
    return _call("read", original, pid, *args) if _is_child(pid) else original(machine.real_pid(pid), *args)


def _is_child(pid: int) -> bool:
    return (run := current_run()) is not None and pid in _children.get(run, ())


def adapt(patch: Patch) -> None:
    _new_popen.__wrapped__ = subprocess.Popen.__init__  # type: ignore[attr-defined]
    patch.set(subprocess.Popen, "__new__", staticmethod(_new_popen))
    handlers: dict[Any, Any] = {subprocess.run: _run, os.system: _system}
    handlers |= {os.kill: _signal, os.killpg: _signal, os.waitpid: _ask_about, os.getpgid: _ask_about}
    if hasattr(signal, "pidfd_send_signal"):
        handlers[signal.pidfd_send_signal] = _signal_by_descriptor
    patch.rebind(*for_agent(handlers))
