"""Python imports this as it starts, in each process of the command that `redrive serve` was given."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_the_usual_one() -> None:
    """This file hides any other of its name."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != folder]
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_run_the_usual_one()
# The app may start a Python of another environment.
if importlib.util.find_spec("redrive"):
    from redrive._hosting import watching

    watching.begin()
