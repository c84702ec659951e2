"""Restarts a command with a known hash seed, or on the Python and with the flags that its agent needs.

The order of a set of strings follows the seed, and only a new interpreter can take another.
"""

import os
import re
import sys
from collections.abc import Sequence

from redrive.engine.processes.interpreters import is_seed

# Holds what PYTHONHASHSEED was before the restart, after an equals sign if it was set.
_RESTARTED = "_REDRIVE_RESTARTED"
# Set while a command is passed to the redrive of another environment, which must not pass it on.
_HANDED_OVER = "_REDRIVE_HANDED_OVER"
_MAIN = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from redrive.cli.commands import redrive; redrive.run()"
)


def is_handed_over() -> bool:
    return _HANDED_OVER in os.environ


def under(python: str | None, flags: Sequence[str]) -> None:
    """Returns once the command runs on `python`, or with None on any, and with these flags."""
    # `run_as_main` sees to this one.
    own, flags = python_flags(), [flag for flag in flags if flag != "-P"]
    is_other = python not in (None, sys.executable) and not is_handed_over()
    if is_other or (flags and own[-len(flags) :] != flags):
        program = python if python and is_other else sys.executable
        environment = {**os.environ, **({_HANDED_OVER: "1"} if is_other else {})}
        words = [*([] if is_other else own), *flags, "-c", _MAIN, *sys.argv[1:]]
        os.execve(program, [program, *words], environment)


def with_hash_seed(seed: str | None = None) -> None:
    """Returns once the interpreter has `seed`, or with None any seed that is known. Comes after `under`."""
    if (before := os.environ.pop(_RESTARTED, None)) is not None:
        from redrive.engine.program import process_state

        process_state.pinned_hash_seed = os.environ.pop("PYTHONHASHSEED")
        if before:
            os.environ["PYTHONHASHSEED"] = before[1:]
    else:
        take_a_hash_seed(seed)
    os.environ.pop(_HANDED_OVER, None)


def take_a_hash_seed(seed: str | None = None) -> None:
    """Restarts the command, unless the interpreter has `seed`, or with None any seed that is known."""
    current = os.environ.get("PYTHONHASHSEED")
    if not (current == seed if seed else is_seed(current)):
        seed = seed or str(int.from_bytes(os.urandom(4)))
        environment = {
            **os.environ,
            "PYTHONHASHSEED": seed,
            _RESTARTED: "" if current is None else f"={current}",
        }
        os.execve(sys.executable, [sys.executable, *python_flags(), "-c", _MAIN, *sys.argv[1:]], environment)


def python_flags() -> list[str]:
    """The flags that this interpreter was started with, up to the one that names the program."""
    words = sys.orig_argv[1 : -len(sys.argv)]
    if words and re.fullmatch("-[A-VYZa-z]*[mc]", words[-1]):
        words[-1] = words[-1][:-1]
    return [word for word in words if word != "-"]
