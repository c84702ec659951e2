"""Runs the real command line, in a folder of its own."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from redrive._describe import views
from redrive.engine.events import validation
from redrive.store.events import declared
from redrive.store.runs import Store
from support import warm

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "REDRIVE_CHECK")
_COMMAND = ("-P", "-m", "redrive")
_TO_EXIT_FAST = {"PYTHONPATH": str(Path(__file__).with_name("site-packages"))}
# A folder with none. Otherwise each httpx client parses the machine's, which is most of a short request.
_NO_CERTIFICATES = {"SSL_CERT_DIR": str(Path(__file__).parent)}


def checked_events(log):
    """Also holds whatever wrote them to the schema, since a reader lets an unknown field pass."""
    events = list(validation.checked(log))
    for event in events:
        assert event.data.keys() <= declared(type(event)).keys(), event
    return events


class Project:
    """A user's folder. Commands inherit no key, no proxy and no setting of the machine's."""

    def __init__(self, folder, interpreter=sys.executable):
        self.interpreter = interpreter
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = self.folder / ".redrive"
        self._is_hurried, self._for_all = False, {}
        self._script, self._programs = self.folder / "agent.py", itertools.count()

    def hurried(self, *, to_exit=True):
        """For tests whose subject is not how a process starts or ends, which is most of its time.

        Its processes start warm, and a command is given the hash seed that it would restart itself to take.
        With `to_exit`, they also skip most of the garbage collector's passes.
        """
        self._is_hurried = True
        self._for_all = dict(_TO_EXIT_FAST) if to_exit else {}
        return self

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def edit(self, name, old, new):
        path = self.folder / name
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    def start(self, *args, env=None, cold=False, preload=None, **options):
        """Python with these arguments, as a `Popen`. In a hurried project it is a fork, unless `cold`.

        `preload` names the libraries to load beforehand, in place of the program's first imports. A
        `sitecustomize` on the PYTHONPATH then runs after them, rather than making the start a cold one.
        """
        args, env = list(map(str, args)), dict(env or {})
        is_command = ["-m", "redrive"] in (args[:2], args[1:3])
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        usual = {"cwd": self.folder, "encoding": "utf-8", "errors": "surrogateescape", **pipes}
        usual["env"] = inherited | self._hurrying(is_command) | env
        runs_sitecustomize = preload is not None and "PYTHONPATH" in env
        unusual = env.keys() - ({"PYTHONPATH", "PYTHONHASHSEED"} if preload is not None else set())
        if cold or not (self._may_start_warm() and warm.can_start(args, unusual, options)):
            return subprocess.Popen([self.interpreter, *args], **usual | options)
        libraries = self._libraries(args, is_command) if preload is None else preload
        return warm.Process(
            [self.interpreter, *args],
            layers=["hooks", *libraries] if is_command else libraries,
            # A program that replays must not have the hash seed of the one before it, which recorded.
            family=0 if is_command or preload is not None else next(self._programs) % 2,
            how={"exits_fast": bool(self._for_all), "runs_sitecustomize": runs_sitecustomize},
            **usual | options,
        )

    def _hurrying(self, is_command):
        for_all = (_NO_CERTIFICATES if self._is_hurried else {}) | self._for_all
        return for_all | ({"PYTHONHASHSEED": warm.HASH_SEED} if self._is_hurried and is_command else {})

    def _may_start_warm(self):
        is_usual = self.interpreter == sys.executable and self._for_all in ({}, _TO_EXIT_FAST)
        return is_usual and self._is_hurried

    def _libraries(self, args, is_command):
        """A command that names no script, such as `replay`, is taken to run the last one."""
        if args[0] in ("-c", "-m") and not is_command:
            return warm.libraries_of(args[1] if args[0] == "-c" else f"import {args[1]}", self.folder)
        self._script = next((self.folder / each for each in args if each.endswith(".py")), self._script)
        if not self._script.is_file():
            return []
        return warm.libraries_of(self._script.read_bytes(), self._script.parent)

    def python(self, *args, expect=0, timeout=120, **options):
        """Runs to the end, and fails the test unless the exit code is `expect` (None for any)."""
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert expect in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def redrive(self, *args, **options):
        return self.python(*_COMMAND, *args, **options)

    def events(self, run="last"):
        """As `show --json` gives them, with no process to start."""
        with Store(self.store).open(self.folder / run if run.endswith(".redrive") else run) as log:
            replies, events = views.replies(log), checked_events(log)
            return json.loads(json.dumps([views.as_json(event, replies) for event in events]))
