"""Makes a lane's environment. It is resolved anew each time, so what it held before has no say."""

import functools
import json
import shutil

from libraries import INSTALLED_AS, OPTIONAL, REQUIRED, ROOT
from packaging.utils import canonicalize_name
from packaging.version import Version
from programs import Failed, find_python, output_of, uv

_TEST_RUNNER = ("pytest", "pytest-timeout", "pytest-xdist")


def make(lane, home):
    """Gives the environment's folder, and the versions in it by name."""
    folder = home / "environments" / lane.name
    python = find_python(lane.python, home / "pythons" / lane.python)
    uv("venv", "--allow-existing", "--no-project", "--python", python, folder)
    pins = folder / "requirements.txt"
    pins.unlink(missing_ok=True)

    def resolve(requirements, *options):
        """uv keeps to the versions that are in the output already, wherever it can."""
        command = "pip", "compile", "-", "--python", folder, "--no-header", "--no-annotate", "-o", pins
        found = uv(*command, *options, input="\n".join(requirements), cwd=folder)
        return dict(line.split("==") for line in found.splitlines() if "==" in line)

    old = {}
    if lane.is_lowest:
        old = resolve(map(str, (REQUIRED | OPTIONAL).values()), "--resolution", "lowest-direct")
        _check_lower_bounds(old)
    elif lane.dated:
        old = resolve(lane.dated, "--exclude-newer", lane.as_of)
    # redrive and pytest may need newer releases of some, but not of what the lane is about.
    names = [INSTALLED_AS.get(library, library) for library in lane.libraries]
    held = [f"{name}=={old[name]}" for name in names if name in old]
    source = _git_url() if lane.is_from_git else _wheel(home).as_uri()
    redrive = f"redrive[{','.join(lane.extras)}] @ {source}"
    resolve([redrive, *held, *lane.dated, *lane.newest, *_TEST_RUNNER])
    uv("pip", "sync", "--python", folder, "--reinstall-package", "redrive", pins, cwd=folder)

    installed = json.loads(uv("pip", "list", "--python", folder, "--format", "json"))
    versions = {canonicalize_name(each["name"]): each["version"] for each in installed}
    return folder, versions | {"python": output_of(folder / "bin" / "python", "--version").split()[1]}


def _check_lower_bounds(lowest):
    for name, requirement in (REQUIRED | OPTIONAL).items():
        bounds = [Version(each.version) for each in requirement.specifier if each.operator == ">="]
        if Version(Version(lowest[name]).base_version) not in bounds:
            raise Failed(f"{requirement} is declared, but the lowest that can be installed is {lowest[name]}")


@functools.cache
def _wheel(home):
    """By way of the source archive, since a build in place keeps modules that have been deleted."""
    folder = home / "dist"
    shutil.rmtree(folder, ignore_errors=True)
    uv("build", "--out-dir", folder, cwd=ROOT)
    [wheel] = folder.glob("*.whl")
    return wheel


def _git_url():
    return f"git+{ROOT.as_uri()}@{output_of('git', 'rev-parse', 'HEAD', cwd=ROOT)}"
