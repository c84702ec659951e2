"""Libraries with native I/O, which are too large for the project's own environment.

./dev python tests/matrix native
"""

import importlib.util
from pathlib import Path

import pytest

from support.commands import Project

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("chromadb"), reason="only ./dev python tests/matrix installs these libraries"
)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("agent.py", (Path(__file__).parent / "agents" / "native_drivers.py").read_text())
    return project


@pytest.mark.parametrize(
    ("library", "named"),
    [("duckdb", "DuckDB file"), ("curl_cffi", "curl_cffi")],
)
def test_it_works_when_recorded_and_is_refused_on_replay(project, server, library, named):
    recorded = project.redrive("record", "agent.py", library, env=server.env)
    assert recorded.stdout != ""
    assert f"{named} (agent.py:" in recorded.stderr
    replayed = project.redrive("replay", "last", expect=1)
    assert f"{named}, which a replay never does" in replayed.stderr
    assert replayed.stdout == ("[(7,)]\n" if library == "duckdb" else "")


def test_chromas_queries_are_calls(project):
    recorded = project.redrive("record", "agent.py", "chromadb")
    assert "saw no trouble" in recorded.stderr
    assert project.redrive("replay", "last").stdout == recorded.stdout
    # The replay neither removed the collection nor made another.
    code = "import chromadb; print(chromadb.PersistentClient('db').get_collection('notes').id)"
    kept = project.python("-c", code, env={"ANONYMIZED_TELEMETRY": "False"}).stdout
    assert recorded.stdout.startswith(kept.strip())
