from pathlib import Path
from types import SimpleNamespace

import pytest

from support.commands import Project
from support.exports import redrive
from support.provider import MockProvider


@pytest.fixture(scope="session")
def key(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "ma clé"
    redrive("keygen", path)
    return SimpleNamespace(path=path, public=f"{path}.pub", env={"REDRIVE_SIGNING_KEY": str(path)})


@pytest.fixture
def signing(key, monkeypatch):
    monkeypatch.setenv("REDRIVE_SIGNING_KEY", str(key.path))


@pytest.fixture(scope="session")
def clinic(tmp_path_factory, key):
    """The signed bundle of a run that has every kind of payload."""
    project = Project(tmp_path_factory.mktemp("clinic")).hurried()
    project.write("clinic.py", (Path(__file__).parent / "agents" / "clinic.py").read_text(encoding="utf-8"))
    with MockProvider(latency=(0, 0)) as server:
        env = server.env | key.env | {"WARD": "envward"}
        command = ["record", "--id", "clinic", "--tag", "who=tagvalue", "clinic.py", "Zofia"]
        assert "kending" in project.redrive(*command, env=env, expect=1).stderr
    redrive("export", "clinic", "--store", project.store, "-o", bundle := project.folder / "clinic.redrive")
    return bundle
