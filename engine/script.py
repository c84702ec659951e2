"""Running a script or a module as `python` would, down to what happens after its last line."""

import atexit
import importlib.util
import os
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from redrive.engine import tracebacks
from redrive.engine.entry import new_main
from redrive.engine.project import relative_to
from redrive.engine.run import ActiveRun
from redrive.scheduler.runtimes.pools import retire_twins
from redrive.scheduler.runtimes.threads import threads_of
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError


def describe_script(path: str) -> dict[str, Any]:
    script_bytes(path)
    return {"kind": "script", "path": relative_to(os.getcwd(), path)}


def describe_module(name: str) -> dict[str, Any]:
    sys.path.insert(0, os.getcwd())
    # Only its top level, since finding more would run its packages.
    if not name.partition(".")[0] or importlib.util.find_spec(name.partition(".")[0]) is None:
        raise RedriveError(f"There is no module {name!r}.")
    return {"kind": "module", "module": name}


def script_bytes(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise RedriveError(f"The script {path} cannot be read: {error.strerror}.") from error


def run_as_main(
    run: ActiveRun, entry: Mapping[str, Any], argv: list[str], folder: str, source: str | bytes
) -> None:
    """`source` is the script's; a module is found through the import system."""
    sys.argv = list(argv)
    try:
        if entry["kind"] == "script":
            file = os.path.join(folder, entry["path"])
            with acting_as(None):
                sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
            exec(compile(source, file, "exec", dont_inherit=True), vars(new_main(file)))
        else:
            _run_module(run, entry["module"], folder)
    except BaseException as error:
        if not run.scheduler.stopped_by:
            _report(error)
            _shut_down(run)
        raise
    _shut_down(run)


def _run_module(run: ActiveRun, name: str, folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    spec: Any = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        name = f"{name}.__main__"
        spec = importlib.util.find_spec(name)
    if spec is None:
        raise SystemExit(f"No module named {name}")
    with acting_as(None):
        run.keep_source(name, spec.origin)
        code: types.CodeType = spec.loader.get_code(name)
    module = new_main(spec.origin)
    vars(module).update(__spec__=spec, __package__=spec.parent, __loader__=spec.loader)
    sys.argv[0] = spec.origin
    exec(code, vars(module))


def _report(error: BaseException) -> None:
    if not isinstance(error, SystemExit):
        tracebacks.hide_machinery(error)
        sys.excepthook(type(error), error, error.__traceback__)
    elif not isinstance(error.code, int | None):
        print(error.code, file=sys.stderr)


def _shut_down(run: ActiveRun) -> None:
    scheduler = run.scheduler
    retire_twins(scheduler, wait=True)
    while waiting := [thread for thread in threads_of(scheduler) if not thread.daemon]:
        for thread in waiting:
            thread.join()
    atexit._run_exitfuncs()
