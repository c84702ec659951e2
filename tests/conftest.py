import os
import signal

import pytest

from support.commands import Project
from support.provider import MockProvider

# A shell has its background jobs ignore Ctrl-C, and the agents under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Or each process of an installed copy would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

HURRIED = {"adapters", "engine", "explore", "frameworks", "keeping", "proof", "reexecute", "viewer"}
# These also test what happens as a process ends: files left open are written, and threads are joined.
HURRIED_TO_START = {"scheduler", "world"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture go to one worker, so that it is made once."""
    for item in items:
        if any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values()):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def project(tmp_path, request):
    project, subject = Project(tmp_path / "my projé"), request.path.parent.name
    return project.hurried(to_exit=subject in HURRIED) if subject in HURRIED | HURRIED_TO_START else project


@pytest.fixture
def server():
    with MockProvider() as running:
        yield running
