"""Decides each system call that the filter has stopped. It runs in the guarded process's parent."""

import collections
import errno
import itertools
import os
import shutil
import struct
from pathlib import Path

from redrive.engine.guard import files, kernel, places, sockets, threads
from redrive.engine.guard.client import UNWATCHED, Request
from redrive.engine.guard.drives import Drive
from redrive.engine.guard.notices import Kind, Notice, Phase
from redrive.engine.guard.seccomp import Stopped
from redrive.engine.guard.shadow import Shadow
from redrive.engine.guard.watched import WATCHED, Act, Watched
from redrive.store import folders

_MOST_THREADS = 4096
# What `setpriority` and `ioprio_set` call a single process.
_ONE_PROCESS = {"setpriority": 0, "ioprio_set": 1}


class Permits:
    """Who may reach the world, in a process that makes live calls."""

    def __init__(self, process: int) -> None:
        self._process = process
        self._threads: collections.Counter[int] = collections.Counter()
        self._once: set[int] = set()
        # The live functions that are running, by whether they may change files.
        self._bodies: collections.Counter[bool] = collections.Counter()
        self._agents: set[int] = set()
        # Processes that those have started, which may serve later calls too.
        self._started: set[int] = set()

    def hear(self, request: Request, stopped: Stopped) -> None:
        thread, argument = stopped.thread, stopped.args[2]
        if request is Request.PERMIT_ONCE:
            self._once.add(thread)
        elif request is Request.BEGIN_BODY:
            message = threads.read(thread, argument, 4 * _MOST_THREADS)
            may_change_files, *agents = struct.unpack(f"{_MOST_THREADS}i", message)
            self._bodies[bool(may_change_files)] += 1
            self._agents = set(agents)
        elif request is Request.END_BODY:
            self._bodies[bool(threads.as_int(argument))] -= 1
        else:
            self._threads[thread] += 1 if request is Request.PERMIT else -1
            self._once.discard(thread)

    def allow(self, thread: int, act: Act, *, is_change: bool) -> bool:
        if self._threads[thread] > 0:
            return True
        if thread in self._once:
            if is_change:
                self._once.discard(thread)
            return True
        is_running = self._bodies.total() > 0
        if not (is_running or self._started):
            return False
        family = list(itertools.takewhile(self._process.__ne__, threads.ancestry(thread)))
        if family and is_running:
            self._started.add(family[-1])
        if family:
            return not self._started.isdisjoint(family)
        is_wanted = self._bodies[True] > 0 or act in (Act.CONNECT, Act.BIND)
        return is_running and is_wanted and thread not in self._agents


class Supervisor:
    def __init__(self, process: int, copies: str, store: Path | None) -> None:
        """`copies` is a folder for the throwaway copies. With a `store` to write, calls may be live."""
        self._process, self._copies, self._store = process, copies, store and store.resolve()
        self._permits = Permits(process) if store else None
        numbers = kernel.numbers()
        self._watched = {numbers[each.name]: each for each in WATCHED if each.name in numbers}
        self._count = itertools.count(1)
        # What is done before any re-drive, such as importing libraries, is there for each of them.
        self._first = Drive(process, 0, Shadow(f"{copies}/0"), os.getcwd())
        self._drives: dict[int, Drive] = {}
        self._has_changes = False

    def answer(self, stopped: Stopped) -> None:
        call = self._watched[stopped.number]
        try:
            if call.act is Act.LOOK and not self._has_changes:
                stopped.let_through()
            elif call.act is Act.CONTROL and stopped.args[0] == UNWATCHED:
                self._serve(Request(stopped.args[1]), stopped)
            else:
                self._decide(call, stopped)
        except OSError as error:
            stopped.fail(error.errno or errno.EACCES)
        except (ValueError, OverflowError, struct.error):
            stopped.fail(errno.EINVAL)

    def _decide(self, call: Watched, stopped: Stopped) -> None:
        act = call.act
        is_read = act is Act.LOOK or (act is Act.OPEN and not files.how_of(call, stopped) & files.CHANGING)
        if is_read and self._is_installed(call, stopped):
            return stopped.let_through()
        if self._permits and self._permits.allow(stopped.thread, act, is_change=not is_read):
            return stopped.let_through()
        drive = self._drive_of(stopped.thread)
        if act in (Act.CONNECT, Act.BIND):
            return sockets.answer(call, stopped, drive, may_look_up=bool(self._permits))
        if act in (Act.SIGNAL, Act.STEER):
            return self._on_a_process(call, stopped, drive)
        if act is Act.REFUSE:
            drive.tell(Kind.REFUSED, f"the system call {call.name}")
            return stopped.fail(errno.EPERM)
        self._has_changes |= not is_read
        return files.FileCall(call, stopped, drive, self._copies, self._is_stores).answer()

    def _is_installed(self, call: Watched, stopped: Stopped) -> bool:
        """A short cut, since most of what is read is a library."""
        path = threads.read_text(stopped.thread, stopped.args[call.roles[0] == "at"])
        return path.startswith(places.INSTALLED) and not self._has_changed_a_library

    @property
    def _has_changed_a_library(self) -> bool:
        drives = (self._first, *self._drives.values())
        return any(path.startswith(places.INSTALLED) for each in drives for path in each.shadow.taken)

    def _is_stores(self, path: str) -> bool:
        return self._store is not None and folders.belongs_to(self._store, Path(path))

    def _drive_of(self, thread: int) -> Drive:
        if thread in self._drives:
            return self._drives[thread]
        return next(
            (self._drives[each] for each in threads.ancestry(thread) if each in self._drives), self._first
        )

    def _serve(self, request: Request, stopped: Stopped) -> None:
        if request in (Request.BEGIN_DRIVE, Request.COPY_DRIVE):
            origin = self._first if request is Request.BEGIN_DRIVE else self._drive_of(stopped.thread)
            self._begin_drive(origin, stopped)
        elif request is Request.TAKE_NOTICES:
            drive = self._drive_of(stopped.thread)
            # A child of the agent's has a copy of the flag, but no verdict to put them in.
            is_own = drive.process == next(threads.ancestry(stopped.thread), None)
            threads.write(stopped.thread, stopped.args[2], drive.take() if is_own else b"[]")
            if drive.mailbox and not is_own:
                threads.write(stopped.thread, drive.mailbox, b"\0")
        elif self._permits:
            self._permits.hear(request, stopped)
        stopped.give()

    def _begin_drive(self, origin: Drive, stopped: Stopped) -> None:
        process, shadow = next(threads.ancestry(stopped.thread)), origin.shadow
        shadow = shadow.copy(f"{self._copies}/{next(self._count)}")
        for each in [each for each in self._drives if each == process or not os.path.exists(f"/proc/{each}")]:
            self._drives.pop(each).shadow.discard()
        drive = Drive(process, stopped.args[2], shadow, threads.path_of(stopped.thread))
        drive.own, self._drives[process] = origin.own.copy(), drive
        self._has_changes = any(each.shadow.taken for each in (self._first, *self._drives.values()))
        for kind, what in origin.untaken if origin is self._first else ():
            if kind is not Kind.READ:
                drive.tell(kind, what)

    def _on_a_process(self, call: Watched, stopped: Stopped, drive: Drive) -> None:
        args = dict(zip(call.roles, map(threads.as_int, stopped.args), strict=False))
        target = threads.process_behind(stopped.thread, args["pidfd"]) if "pidfd" in args else args["pid"]
        if call.act is Act.SIGNAL and target <= 0:
            target = os.getpgid(stopped.thread) if target == 0 else -target
            is_ours, whom = self._is_guarded(target), "the process group"
        else:
            is_one = args.get("which") == _ONE_PROCESS.get(call.name)
            is_ours, whom = is_one and (target == 0 or self._is_guarded(target)), "process"
        if is_ours:
            return stopped.let_through()
        if args.get("signal") == 0 and whom == "process":
            # It only asks whether the process is there, which Landlock would refuse.
            os.kill(target, 0)
            return stopped.give()
        drive.tell(
            Kind.REFUSED, f"{'a signal to' if call.act is Act.SIGNAL else 'a change to'} {whom} {target}"
        )
        return stopped.fail(errno.EPERM)

    def _is_guarded(self, thread: int) -> bool:
        return self._process in threads.ancestry(thread)

    def untaken(self) -> list[Notice]:
        """What came after the guarded process last asked."""
        drive = self._drives.get(self._process, self._first)
        drive.look_at_opened()
        return [Notice(kind, what, Phase.AROUND) for kind, what in drive.untaken]

    def close(self) -> None:
        shutil.rmtree(self._copies, ignore_errors=True)
