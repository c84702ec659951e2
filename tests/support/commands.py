"""Runs the real command line, in a folder of its own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")


class Project:
    """A user's folder. Commands inherit no key, no proxy and no setting of the machine's."""

    def __init__(self, folder, interpreter=sys.executable):
        self.interpreter = interpreter
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = self.folder / ".redrive"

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
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.interpreter, *map(str, args)],
            **{"cwd": self.folder, "encoding": "utf-8", "errors": "surrogateescape", **pipes, **options},
            env={**inherited, **(env or {})},
        )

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
        return self.python("-P", "-m", "redrive", *args, **options)

    def events(self, run="last"):
        return [json.loads(line) for line in self.redrive("show", run, "--json").stdout.splitlines()]


def python_with(name, packages):
    """The interpreter of an environment with these and redrive, kept under $REDRIVE_TEST_TABLE."""
    python = Path(os.environ["REDRIVE_TEST_TABLE"], name, "bin", "python").absolute()
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, python.parents[1]], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, "-e", ROOT]
    subprocess.run([*install, *packages], check=True)
    return python
