import signal

import pytest

from support.commands import Project
from support.provider import MockProvider

# A shell has its background jobs ignore Ctrl-C, and the agents under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my projé")


@pytest.fixture
def server():
    with MockProvider() as running:
        yield running
