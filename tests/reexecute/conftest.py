import pytest

from support import shop


@pytest.fixture
def model():
    with shop.Model() as running:
        yield running


@pytest.fixture
def recorded(project, model):
    """A project with the run `good`. No test that uses it may add to the ledger without taking it back."""
    project.write("agent.py", shop.AGENT)
    project.redrive("record", "--id", "good", "--tag", "set=a", "agent.py", "A-17", env=model.env)
    ledger = project.folder / "ledger"
    ledger.write_text("")
    model.requests.clear()
    yield project
    assert ledger.read_text() == ""
