"""Replays runs one at a time, each in a guarded process of the lowest priority, and reports the verdicts."""

import _thread
import atexit
import collections
import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
from typing import IO

import attrs

from redrive._checking import shared_state
from redrive.engine.guard import notices
from redrive.engine.run.diagnostics import warn
from redrive.scheduler import real
from redrive.store.bundle import bundle_bytes
from redrive.store.disk import checked
from redrive.store.disk.folders import RUNS
from redrive.store.errors import RedriveError
from redrive.store.runs import Store
from redrive.store.system import after_fork

_MOST_WAITING = 64
# Seconds: for one replay, which a busy machine may starve, and for all that are left at a script's exit.
_LONGEST, _AT_EXIT = 600, 10.0
# A replay is to need nothing else of this machine's.
_INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|LANG|LC_\w+|XDG_\w+|LD_LIBRARY_PATH|PYTHON\w+|VIRTUAL_ENV|CONDA_PREFIX"
)

# How many runs have been `checked`, and how many of them `diverged`.
counts: collections.Counter[str] = collections.Counter()


@attrs.frozen
class _Check:
    """A run that waits to be replayed."""

    store: Store
    id: str
    route: str
    # A copy with no name, of a run that the store is not to keep.
    bundle: IO[bytes] | None


_waiting: collections.deque[_Check] = collections.deque()
_working = _thread.allocate_lock()
# The routes that have had their warning.
_failing: set[str] = set()
_children: set[subprocess.Popen[str]] = set()
_modules = 0


def expect_runs() -> None:
    """Called as a run begins."""
    global _modules
    if _modules != len(sys.modules):
        _modules = len(sys.modules)
        shared_state.note_new_modules()


def submit(store: Store, id: str, route: str, *, is_kept: bool = True) -> None:
    if len(_waiting) >= _MOST_WAITING:
        return
    bundle = None
    if not is_kept:
        bundle = tempfile.TemporaryFile()  # noqa: SIM115
        with store.open(id) as log:
            bundle.writelines(bundle_bytes(log))
        bundle.flush()
    _waiting.append(_Check(store, id, route, bundle))
    _start()


def _start() -> None:
    if _waiting and _working.acquire(False):
        try:
            _thread.start_new_thread(_work, ())
        except RuntimeError:
            _working.release()


def _work() -> None:
    try:
        while _waiting:
            check = _waiting.popleft()
            with (
                contextlib.suppress(OSError, RedriveError, subprocess.SubprocessError),
                check.bundle or contextlib.nullcontext(),
            ):
                _judge(check)
    finally:
        _working.release()
    _start()


def _judge(check: _Check) -> None:
    code, said = _replay(check)
    folder = check.store.path / RUNS / check.id
    # It was killed, found no guard, or lost its run to `prune`. That says nothing of the run.
    if code not in (0, 1, 2) or not (check.bundle or folder.exists()):
        return
    report = _report(check.id, said) if code else None
    if not check.bundle:
        checked.write(folder, report)
    counts.update(checked=1, diverged=int(bool(code)))
    if report and check.route not in _failing:
        _failing.add(check.route)
        warn(f"run {check.id} ({check.route}) does not replay.\n{report}", run=check.id)


def _replay(check: _Check) -> tuple[int, str]:
    run = ["--trust", f"/proc/{os.getpid()}/fd/{check.bundle.fileno()}"] if check.bundle else [check.id]
    # As recorded, since the files may be those of the next release by now.
    words = ["replay", "--store", str(check.store.path), "--as-recorded", "--only-guarded", *run]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "redrive", *words],
        env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as child:
        _children.add(child)
        try:
            os.sched_setscheduler(child.pid, os.SCHED_IDLE, os.sched_param(0))
        except OSError:
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
        try:
            said = child.communicate(timeout=_LONGEST)[1]
        finally:
            child.kill()
            _children.discard(child)
    return child.returncode, said


def _report(id: str, said: str) -> str:
    """The replay's report, without what the app printed before it."""
    begin = max(said.rfind(f"Run {id} "), 0) or max(said.rfind("redrive: "), 0)
    report = said[begin:].removeprefix("redrive: ").rstrip()
    if names := shared_state.changed():
        report += f"\n  Shared by this process's runs, and changed since the first: {notices.listed(names)}"
    return report


@functools.cache
def wait_at_exit() -> None:
    """Has a process that ends soon after its runs hear their verdicts first."""

    @atexit.register
    def wait() -> None:
        deadline = real.monotonic() + _AT_EXIT
        while (_waiting or _working.locked()) and real.monotonic() < deadline:
            real.sleep(0.02)


@atexit.register
def _stop() -> None:
    _waiting.clear()
    for child in list(_children):
        child.kill()


def _start_afresh() -> None:
    global _working
    _working = _thread.allocate_lock()
    for each in (_waiting, _children, counts):
        each.clear()


after_fork(_start_afresh)
