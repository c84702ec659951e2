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
# The background check would replay most runs a second time. Its own tests switch it on.
os.environ["REDRIVE_CHECK"] = "0"

# These test how a process starts, or choose for each test whether it is hurried.
UNHURRIED = {"test_agents.py", "test_docs.py", "test_hooks.py", "test_record.py"}
# These also test what happens as a process ends: files left open are written, and threads are joined.
HURRIED_TO_START = {
    "guard",
    "hosting",
    "scheduler",
    "serving",
    "verdicts",
    "world",
    "test_failures.py",
    "test_golden.py",
}


def pytest_xdist_auto_num_workers():
    """More than there are cores, since tests also wait: for timers, servers and the disk."""
    return len(os.sched_getaffinity(0)) + 1 if hasattr(os, "sched_getaffinity") else None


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
    """Tests that share a module's or a package's fixture go to one worker, so that it is made once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        scopes = {each[-1].scope for name, each in fixtures.items() if name != "only_its_own_modules"}
        if scopes & {"module", "package"}:
            item.add_marker(
                pytest.mark.xdist_group((item.path.parent if "package" in scopes else item.path).stem)
            )


@pytest.fixture(scope="module", autouse=True)
def only_its_own_modules(request):
    plugins = filter(inspect.ismodule, request.config.pluginmanager.get_plugins())
    conftests = (each for each in plugins if request.path.is_relative_to(Path(each.__file__).parent))
    own_modules.keep_only(request.module, *conftests)


@pytest.fixture
def project(tmp_path, request):
    project, names = Project(tmp_path / "my projé"), {request.path.name, request.path.parent.name}
    return project if names & UNHURRIED else project.hurried(to_exit=not names & HURRIED_TO_START)


@pytest.fixture
def server():
    with MockProvider() as running:
        yield running
