import pytest

from support.commands import Project
from support.provider import MockProvider


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my projé")


@pytest.fixture
def server():
    with MockProvider() as running:
        yield running
