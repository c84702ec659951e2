"""Runs the real command line, in a folder of its own."""

import json
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

from redrive._describe import views
from redrive.engine.events import validation
from redrive.store.runs import Store
from support import warm

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
_COMMAND = ("-P", "-m", "redrive")
_TO_EXIT_FAST = {"PYTHONPATH": str(Path(__file__).with_name("site-packages"))}
_HASH_SEED = str(random.SystemRandom().getrandbits(32))


class Project:
    """A user's folder. Commands inherit no key, no proxy and no setting of the machine's."""

    def __init__(self, folder, interpreter=sys.executable):
        self.interpreter = interpreter
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = self.folder / ".redrive"
        self._for_all, self._for_commands = {}, {}

    def hurried(self, *, to_exit=True):
        """For tests whose subject is not how a process starts or ends, which is most of its time.

        A command is given the hash seed that it would restart itself to take, and starts warm.
        """
        self._for_commands = {"PYTHONHASHSEED": _HASH_SEED}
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

    def start(self, *args, env=None, **options):
        """Python with these arguments, as a `Popen`."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.interpreter, *map(str, args)],
            **{"cwd": self.folder, "encoding": "utf-8", "errors": "surrogateescape", **pipes, **options},
            env=self._environment(args, env),
        )

    def _environment(self, args, env):
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return (
            inherited | self._for_all | (self._for_commands if args[:3] == _COMMAND else {}) | dict(env or {})
        )

    def _may_start_warm(self, args, env=None, **options):
        is_usual = self.interpreter == sys.executable and self._for_all in ({}, _TO_EXIT_FAST)
        is_plain = is_usual and all(each is None for each in options.values())
        return is_plain and self._for_commands and args[:3] == _COMMAND and warm.can_run(env or {})

    def python(self, *args, expect=0, timeout=120, **options):
        """Runs to the end, and fails the test unless the exit code is `expect` (None for any)."""
        if self._may_start_warm(args, **options):
            env = self._environment(args, options.get("env"))
            code, stdout, stderr = warm.run(args[3:], self.folder, env, timeout)
        else:
            with self.start(*args, **options) as process:
                try:
                    stdout, stderr = process.communicate(timeout=timeout)
                finally:
                    process.kill()
            code = process.returncode
        assert expect in (None, code), f"exit {code}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(args, code, stdout, stderr)

    def redrive(self, *args, **options):
        return self.python(*_COMMAND, *args, **options)

    def events(self, run="last"):
        """As `show --json` gives them, with no process to start."""
        with Store(self.store).open(self.folder / run if run.endswith(".redrive") else run) as log:
            replies = views.replies(log)
            return json.loads(
                json.dumps([views.as_json(event, replies) for event in validation.checked(log)])
            )
