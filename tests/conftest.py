import gc
import inspect
import os
import signal
from pathlib import Path

import pytest

from redrive.adapters.install import install
from support import own_modules
from support.commands import Project
from support.provider import MockProvider

# A shell has its background jobs ignore Ctrl-C, and the agents under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Or each process of an installed copy would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

HURRIED = {"adapters", "cli", "engine", "explore", "frameworks", "keeping", "misfits", "proof", "reexecute"}
HURRIED |= {"secrets", "values", "viewer"}
# These also test what happens as a process ends: files left open are written, and threads are joined.
HURRIED_TO_START = {"scheduler", "serving", "verdicts", "world"}
# And these, how a command starts.
UNHURRIED = {"test_record.py", "test_failures.py"}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests import many objects, which the garbage collector would search again and again.

    The hooks go in first, since they would not find what is frozen.
    """
    gc.disable()
    try:
        return (yield)
    finally:
        install()
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture go to one worker, so that it is made once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        if any(
            each[-1].scope == "module" for name, each in fixtures.items() if name != "only_its_own_modules"
        ):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="module", autouse=True)
def only_its_own_modules(request):
    plugins = filter(inspect.ismodule, request.config.pluginmanager.get_plugins())
    conftests = (each for each in plugins if request.path.is_relative_to(Path(each.__file__).parent))
    own_modules.keep_only(request.module, *conftests)


@pytest.fixture
def project(tmp_path, request):
    project, subject = Project(tmp_path / "my projé"), request.path.parent.name
    if request.path.name in UNHURRIED or subject not in HURRIED | HURRIED_TO_START:
        return project
    return project.hurried(to_exit=subject in HURRIED)


@pytest.fixture
def server():
    with MockProvider() as running:
        yield running
