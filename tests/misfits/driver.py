"""`driver.py LIBRARY ID [MODULE...]` records that library's agent, then tries to replay the run "good"."""

import contextlib
import importlib
import json
import sys

import uses

import redrive
from redrive.adapters.install import LIBRARIES, WITH_FALLBACK
from redrive.scheduler.patching import registry


def agent(library, modules):
    for name in modules:
        importlib.import_module(name)
    return getattr(uses, library.lower().replace("-", "_"), uses.any_other)()


def load_all(library):
    """Each module that an adapter of the library waits for, so that the registry knows all its names."""
    loaded = []
    while more := [name for name in registry.awaited_modules(library) if name not in loaded]:
        loaded += more
        for name in more:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
    return [name for name in loaded if name in sys.modules]


if __name__ == "__main__":
    library, id, *modules = sys.argv[1:]
    run = redrive.record(agent, library, modules, id=id)
    report = {"result": repr(run.result), "run": run.id, "notes": run.notes, "bodies": next(uses.bodies)}
    try:
        # Here, or the count of bodies would be a fork's.
        report["replayed"] = repr(redrive.replay("good", in_process=True).result)
    except (redrive.RedriveError, redrive.Diverged) as error:
        report["refused"] = str(error)
    if library in WITH_FALLBACK:
        report["its own replay"] = repr(redrive.replay(id, in_process=True).result)
    report["bodies on replay"] = next(uses.bodies) - report["bodies"] - 1
    if id == "good":
        report["modules"] = load_all(library) if library in LIBRARIES else []
        report["names"] = sorted(registry.private_names[library])
    print(json.dumps(report))
