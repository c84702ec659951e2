"""Works out what the COMMAND of `record` would run: which program, under which Python, with which flags."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import attrs

from redrive.engine.processes.interpreters import is_honoured
from redrive.store.errors import RedriveError

_PYTHON = re.compile(r"python(\d+(?:\.\d+)?)?t?")
# Where the path of Python is long or has spaces, an installer names it on the second line.
_SHEBANG = re.compile(r"#!(?:/bin/sh\n'''exec' (?P<quoted>.*) \"\$0\" \"\$@\"|(?P<plain>.*))")
_NATIVE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# Each of these puts shims on the PATH, and has a command `which`.
_MANAGERS = ("pyenv", "asdf", "mise")
_REFUSED = {
    "c": "a replay needs the code in a file",
    "i": "a replay has no prompt",
    "E": "Python would ignore the hash seed that a replay needs",
    "I": "Python would ignore the hash seed that a replay needs",
    "S": "Python would not find redrive",
}


@attrs.frozen
class Command:
    """A Python program. The first of `argv` is the script's path or the module's name."""

    argv: Sequence[str]
    is_module: bool = False
    # Each is one word, such as `-u` or `-Werror`.
    flags: Sequence[str] = ()
    # The Python of another environment, which has redrive too.
    python: str | None = None
    # For the user, if this is not quite what a shell would run.
    note: str | None = None

    def words(self) -> list[str]:
        """As a process is started with it."""
        return [self.python or sys.executable, *self.flags, *["-m"] * self.is_module, *self.argv]


def resolve(word: str, args: Sequence[str], *, is_handed_over: bool) -> Command:
    """Reads a command as a shell would, but a script needs no `./`. `is_handed_over` settles the Python."""
    is_path = os.sep in word or _is_program(word)
    file = word if is_path else _on_path(word)
    if _PYTHON.fullmatch(os.path.basename(word)) and not (is_path and _is_source(word)):
        command = _after_python(word, args)
        return command if is_handed_over else _on_python(command, word, file)
    if file is None:
        if word.endswith(".py") or os.path.exists(word):
            return Command([word, *args])
        raise RedriveError(f"There is no script {word}, and no such command on the PATH.")
    shebang = _shebang(file)
    if is_path and (_is_source(file) and not (shebang and _is_installed(file))):
        return Command([file, *args])
    if not shebang or not _PYTHON.fullmatch(os.path.basename(shebang[0])):
        raise RedriveError(
            f"{file} is no Python script, and redrive records only Python. If it starts a Python program, "
            "put `redrive record` before that."
        )
    python = shutil.which(shebang[0])
    # An installer's -E or -I only keeps out other environments' packages.
    flags = [flag for flag in _flags(file, shebang[1:])[0] if is_honoured(flag)]
    if python is None:
        raise RedriveError(f"{file} needs {shebang[0]}, which is not there.")
    if is_handed_over and not _is_ours(python):
        python = sys.executable
    if _is_ours(python := _unshimmed(python)):
        return Command([file, *args], flags=flags)
    if _has_redrive(python):
        return Command([file, *args], flags=flags, python=python)
    if not is_path and not _is_activated(python) and (own := _beside_redrive(word)):
        return Command([own, *args], note=f"{file} is in an environment without redrive, so this runs {own}.")
    raise RedriveError(f"{file} runs on {python}, which lacks redrive. To add it: {_cure(python)}")


def for_a_server(words: Sequence[str]) -> list[str]:
    """What `serve` starts. Unlike `record`, it also takes a program that only starts Python, such as `uv`."""
    word, *args = words
    file = word if os.sep in word else _on_path(word)
    if (
        file
        and os.access(file, os.X_OK)
        and not (_is_source(file) or _PYTHON.fullmatch(os.path.basename(word)))
    ):
        return [file, *args]
    return resolve(word, args, is_handed_over=False).words()


def is_one_uvicorn(command: Command) -> bool:
    """Whether it starts uvicorn on an ASGI app. Raises if that would be in several processes."""
    if os.path.basename(command.argv[0]) != "uvicorn":
        return False
    line = " ".join(command.argv[1:])
    if re.search(r"--reload\b(?!-)|--workers[ =](?!1\b)", line):
        raise RedriveError(
            "record makes one run, of one process: leave out --reload and --workers, or use serve."
        )
    return not re.search(r"--interface[ =](wsgi|asgi2)|--lifespan[ =]off", line)


def _is_program(path: str) -> bool:
    return os.path.exists(os.path.join(path, "__main__.py") if os.path.isdir(path) else path)


def _is_installed(file: str) -> bool:
    """Whether this is a command in an environment's `bin`. Any other script runs on redrive's Python."""
    folder = Path(file).resolve().parent
    return folder.name == "bin" and (folder.parent / "pyvenv.cfg").exists()


def _head(file: str) -> bytes:
    # Reading a pipe would use it up.
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return b""
    with open(file, "rb") as opened:
        return opened.read(4096)


def _shebang(file: str) -> list[str]:
    """The interpreter that a script names, and its arguments."""
    if not (found := _SHEBANG.match(os.fsdecode(_head(file)))):
        return []
    if quoted := found["quoted"]:
        if "$(dirname" in quoted:
            # An environment that may be moved has its Python beside its commands.
            return [os.path.join(os.path.dirname(os.path.realpath(file)), "python")]
        return [quoted.strip("\"'")] if os.path.exists(quoted.strip("\"'")) else shlex.split(quoted)
    words = found["plain"].split()
    if words and os.path.basename(words[0]) == "env":
        while words[1:] and (words[1].startswith("-") or "=" in words[1]):
            del words[1]
        return words[1:]
    return words


def _is_source(file: str) -> bool:
    """False for what is plainly another kind of program."""
    if file.endswith(".py"):
        return True
    if shebang := _shebang(file):
        return os.path.basename(shebang[0]) == "uv" or bool(_PYTHON.fullmatch(os.path.basename(shebang[0])))
    return not _head(file).startswith(_NATIVE)


def _on_path(name: str) -> str | None:
    found = shutil.which(name) or _beside_redrive(name)
    return found and _unshimmed(os.path.abspath(found))


def _beside_redrive(name: str) -> str | None:
    return shutil.which(name, path=sysconfig.get_path("scripts"))


def _unshimmed(file: str) -> str:
    """Asks a manager of versions which program its shim would start."""
    folder, name = os.path.split(file)
    if os.path.basename(folder) != "shims":
        return file
    signs = f"{os.path.realpath(file)} {os.fsdecode(_head(file))}"
    for manager in (each for each in _MANAGERS if each in signs):
        places = [*os.get_exec_path(), os.path.join(os.path.dirname(folder), "bin")]
        if program := shutil.which(manager, path=os.pathsep.join(places)):
            found = _output_of(program, "which", name)
            if found and os.path.isfile(found):
                return found
    raise RedriveError(f"{file} is a shim, and what it starts is unknown: give that program's path.")


def _output_of(*words: str) -> str | None:
    import subprocess

    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).strip()


def _flags(python: str, args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Splits Python's arguments into its flags, one a word, and the rest. `-m` and `-c` end the flags."""
    flags: list[str] = []
    rest = list(args)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        if (word := rest.pop(0)) == "--":
            break
        for at, letter in enumerate(word[1:], 2):
            if letter in "mc":
                return [*flags, f"-{letter}"], [*filter(None, [word[at:]]), *rest]
            if letter in "WX":
                if not (word[at:] or rest):
                    raise RedriveError(f"{python} -{letter} needs an argument.")
                flags.append(f"-{letter}{word[at:] or rest.pop(0)}")
                break
            flags.append(word if letter == "-" else f"-{letter}")
            if letter == "-":
                break
    return flags, rest


def _after_python(python: str, args: Sequence[str]) -> Command:
    flags, rest = _flags(python, args)
    if is_module := flags[-1:] == ["-m"]:
        flags.pop()
    for flag in flags:
        if not is_honoured(flag):
            why = _REFUSED.get(flag[1:], "redrive takes only -b, -B, -O, -P, -q, -s, -u, -v, -W and -X")
            raise RedriveError(f"{python} {flag} cannot be recorded: {why}.")
    if not rest or rest[0] == "-":
        raise RedriveError(f"Give {python} a script, or -m MODULE: a replay needs the code in a file.")
    return Command(rest, is_module, flags)


def _on_python(command: Command, word: str, file: str | None) -> Command:
    """Gives `command` the Python that `word` names. A plain `python` without redrive means this one."""
    file = file and os.path.abspath(file)
    if file and _is_ours(file := _unshimmed(file)):
        return command
    if file and _has_redrive(file):
        return attrs.evolve(command, python=file)
    version = "{}.{}".format(*sys.version_info)
    may_be_ours = word in ("python", "python3", f"python{version}")
    if not file and not may_be_ours:
        raise RedriveError(f"There is no {word} on the PATH, and redrive runs on Python {version}.")
    if file and (not may_be_ours or _is_activated(file)):
        raise RedriveError(f"{file} lacks redrive. To add it: {_cure(file)}")
    return attrs.evolve(command, note=file and f"{file} lacks redrive, so this runs on {sys.executable}.")


def _environment_of(python: str) -> str:
    """A virtual environment's folder, or else the real program. Environments' Pythons link to the same."""
    root = Path(python).absolute().parent.resolve().parent
    return str(root) if (root / "pyvenv.cfg").exists() else os.path.realpath(python)


def _is_ours(python: str) -> bool:
    return _environment_of(python) == _environment_of(sys.executable)


def _is_activated(python: str) -> bool:
    roots = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return any(os.path.realpath(root) == str(Path(python).parent.resolve().parent) for root in roots)


def _has_redrive(python: str) -> bool:
    """Whether it has a release that knows what to do with a command."""
    return _output_of(python, "-P", "-c", f"import {__name__}") is not None


def _cure(python: str) -> str:
    root = Path(python).parent.parent
    if (root / "pipx_metadata.json").exists():
        return f"pipx inject {root.name} redrive"
    if (root / "uv-receipt.toml").exists():
        return f"uv tool install {root.name} --with redrive"
    if (root / "pyvenv.cfg").exists() and not (root / "bin" / "pip").exists():
        return f"uv pip install --python {shlex.quote(python)} redrive"
    return f"{shlex.quote(python)} -m pip install redrive"
