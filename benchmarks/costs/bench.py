"""Gives jobs to workers. Each recorder has processes of its own, so that no one's hooks slow another."""

import contextlib
import itertools
import json
import os
import select
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from environment import HERE, VARIABLES, peers_python

RUNTIMES = ("trio", "asyncio", "threads")
NO_TRIO = ("DBOS", "LangGraph")
_OWN = ("bare", "bare HTTP", "LMDB", "redrive")
_PEERS_PATIENCE = 60


class Failed(Exception):
    """A peer could not do the work. That is a result, where redrive's failure ends the benchmark."""


@dataclass(frozen=True)
class Done:
    result: Any
    seconds: float
    cpu: float
    peak_bytes: int


class Worker:
    def __init__(self, bench: "Bench", name: str, store: Path, *, synced: bool) -> None:
        self._name, self._process = name, None
        python = sys.executable if name in _OWN else peers_python()
        self._command = [python, HERE / "worker.py", name, store, "synced" if synced else "unsynced"]
        self._options = {"cwd": store, "env": VARIABLES | {"COSTS_URL": bench.url}}

    def do(self, mode: str, job: dict[str, Any]) -> Done:
        is_own = self._name in _OWN
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self._process = self._process or subprocess.Popen(
            self._command,
            stderr=None if is_own else subprocess.DEVNULL,
            text=True,
            process_group=0,
            **pipes,
            **self._options,
        )
        print(json.dumps([mode, job]), file=process.stdin, flush=True)
        is_ready = select.select([process.stdout], [], [], None if is_own else _PEERS_PATIENCE)[0]
        if not (line := is_ready and process.stdout.readline()):
            self.close()
        answer = json.loads(line) if line else {"error": "it died" if is_ready else "it hung"}
        if "error" in answer:
            raise (RuntimeError if is_own else Failed)(f"{self._name}, {mode} of {job}: {answer['error']}")
        return Done(**answer)

    def close(self) -> None:
        if self._process:
            with self._process, contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process = None


class Subject:
    """A recorder with a store, one process that records and another that replays."""

    def __init__(self, bench: "Bench", name: str, store: Path, *, synced: bool) -> None:
        store.mkdir()
        self.name, self.store = name, store
        self._recorder, self._replayer = (Worker(bench, name, store, synced=synced) for _ in range(2))
        self._ids = (f"run{number}" for number in itertools.count())
        self._job: dict[str, Any] = {}
        self._result: Any = None

    def record(self, work: str, runtime: str, size: int) -> Done:
        self._job = {"work": work, "runtime": runtime, "size": size, "id": next(self._ids)}
        done = self._recorder.do("record", self._job)
        self._result = done.result
        return done

    def replay(self) -> Done:
        """The last recording. Each result holds what the world made up, so an equal one was not made anew."""
        done = self._replayer.do("replay", self._job)
        if done.result != self._result:
            raise (RuntimeError if self.name in _OWN else Failed)(f"{self.name} replayed another result")
        return done

    def stored(self) -> int:
        """Once its processes have ended, and SQLite's write-ahead log is folded in as a clean exit would."""
        self.close()
        for file in self.store.glob("*.sqlite"):
            with contextlib.closing(sqlite3.connect(file)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return sum(file.stat().st_size for file in self.store.rglob("*") if file.is_file())

    def close(self) -> None:
        self._recorder.close()
        self._replayer.close()


@dataclass
class Bench:
    folder: Path
    url: str
    plot: Path
    runtimes: Sequence[str]
    rounds: int
    small: bool
    alone: bool
    _subjects: list[Subject] = field(default_factory=list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        for subject in self._subjects:
            subject.close()

    def subject(self, name: str, *, synced: bool = False) -> Subject:
        self._subjects.append(Subject(self, name, self.folder / str(len(self._subjects)), synced=synced))
        return self._subjects[-1]

    def size(self, full: int) -> int:
        return max(full // 10, 1) if self.small else full

    def peers(self, *names: str) -> tuple[str, ...]:
        return () if self.alone else names

    def runtimes_of(self, name: str) -> list[str]:
        return [each for each in self.runtimes if each != "trio" or name not in NO_TRIO]
