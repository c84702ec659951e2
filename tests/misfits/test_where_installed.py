"""A library gets its adapter wherever it is installed, and a module that only has its name gets none."""

import json
import shutil
from pathlib import Path

import pytest
import urllib3

AGENT = """
    import os, urllib3
    print(urllib3.PoolManager().request("POST", os.environ["MOCK_URL"] + "/pay", body=b"{}").data)
"""


@pytest.mark.parametrize("how", ["beside the agent", "target", "editable"])
def test_a_library_outside_site_packages_is_adapted(project, server, tmp_path, how):
    source = Path(urllib3.__file__).parent
    [metadata] = source.parent.glob("urllib3-*.dist-info")
    folder = project.folder if how == "beside the agent" else tmp_path / "my libs"
    shutil.copytree(source, folder / "urllib3")
    site = tmp_path / "site-packages" if how == "editable" else folder
    shutil.copytree(metadata, site / metadata.name)
    if how == "editable":
        origin = {"url": folder.as_uri(), "dir_info": {"editable": True}}
        (site / metadata.name / "direct_url.json").write_text(json.dumps(origin))
    project.write("agent.py", AGENT + f"    assert urllib3.__file__.startswith({str(folder)!r})")
    env = {"PYTHONPATH": f"{folder}:{site}"}
    recording = project.redrive("record", "agent.py", env=env | server.env)
    assert "which is fully replayable" in recording.stderr
    assert project.redrive("replay", "last", env=env).stdout == recording.stdout
    assert len(server.requests) == 1


def test_the_users_own_modules_may_have_a_librarys_name(project):
    project.write("agents.py", "NAME = 'own'")
    project.write("smolagents/tools.py", "NAME = 'own too'")
    project.write("agent.py", "import agents, smolagents.tools; print(agents.NAME, smolagents.tools.NAME)")
    done = project.redrive("doctor", "--json", "agent.py")
    assert "own own too" in done.stderr
    assert not json.loads(done.stdout)["patched"].keys() & {"openai-agents", "smolagents"}
