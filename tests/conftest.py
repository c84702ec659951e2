import os
import signal

import pytest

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture go to one worker, so that it is made once."""
    for item in items:
        if any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values()):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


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
