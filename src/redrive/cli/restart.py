"""The order of a set of strings follows the hash seed, which only a new interpreter can take."""

import os
import sys

# Holds what PYTHONHASHSEED was before the restart, after an equals sign if it was set.
_RESTARTED = "_REDRIVE_RESTARTED"
_MAIN = "import sys; sys.path[:] = filter(None, sys.path); from redrive.cli import main; main()"


def with_hash_seed(seed: str | None = None) -> None:
    """Returns once the interpreter has `seed`, or with None any seed that is known."""
    current = os.environ.get("PYTHONHASHSEED")
    if (before := os.environ.pop(_RESTARTED, None)) is not None:
        from redrive.engine import surroundings

        surroundings.pinned_hash_seed = os.environ.pop("PYTHONHASHSEED")
        if before:
            os.environ["PYTHONHASHSEED"] = before[1:]
    elif not (current == seed if seed else current and current.isdigit()):
        seed = seed or str(int.from_bytes(os.urandom(4)))
        environment = {
            **os.environ,
            "PYTHONHASHSEED": seed,
            _RESTARTED: "" if current is None else f"={current}",
        }
        flags = [word for word in sys.orig_argv[1 : -len(sys.argv)] if word not in ("-m", "-c")]
        os.execve(sys.executable, [sys.executable, *flags, "-c", _MAIN, *sys.argv[1:]], environment)
