"""Runs uv, and finds Pythons."""

import contextlib
import os
import shutil
import subprocess


class Failed(Exception):
    """Says why a lane did not pass."""


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise Failed(f"`{' '.join(map(str, command))}` failed:\n{done.stderr.strip()}")
    return done.stdout.strip()


def uv(*arguments, **options):
    # ./dev may have installed it in a folder that is not on the path.
    return output_of(os.environ.get("UV", "uv"), *arguments, **options)


def find_python(version, folder):
    """One that is installed, or else uv's own build, or else conda-forge's, which is kept in `folder`."""
    find = "python", "find", "--system", "--no-project", version
    with contextlib.suppress(Failed):
        return uv(*find)
    from_conda = folder / "bin" / f"python{version}"
    if from_conda.exists():
        return from_conda
    try:
        uv("python", "install", "--no-bin", version)
        return uv(*find)
    except Failed as error:
        if not shutil.which("micromamba"):
            advice = f"Python {version} is missing: put python{version} or micromamba on the path"
            raise Failed(f"{advice}.\n{error}") from None
    channel = "--override-channels", "--channel", "conda-forge"
    output_of("micromamba", "create", "--yes", "--quiet", "--prefix", folder, *channel, f"python={version}")
    return from_conda
