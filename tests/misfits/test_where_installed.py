"""A library gets its adapter wherever it is installed, and a module that only has its name gets none."""

import json
import shutil
import sys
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
    assert "saw no trouble" in recording.stderr
    assert project.redrive("replay", "last", env=env).stdout == recording.stdout
    assert len(server.requests) == 1


def test_the_users_own_modules_may_have_a_librarys_name(project):
    project.write("agents.py", "NAME = 'own'")
    project.write("smolagents/tools.py", "NAME = 'own too'")
    project.write("agent.py", "import agents, smolagents.tools; print(agents.NAME, smolagents.tools.NAME)")
    done = project.redrive("doctor", "--json", "agent.py")
    assert "own own too" in done.stderr
    assert not json.loads(done.stdout)["patched"].keys() & {"openai-agents", "smolagents"}


def test_a_mock_or_another_distributions_package_is_not_the_library(project, tmp_path):
    site = tmp_path / "site-packages"
    project.write(site / "agents/__init__.py", "")
    project.write(site / "shop-1.0.dist-info/RECORD", "agents/__init__.py,,")
    project.write(
        "test.py",
        """
        import sys, types, agents, redrive
        from unittest import mock

        sys.modules.update(psycopg2=mock.MagicMock(), dspy=types.ModuleType("dspy"))
        print(redrive.replay(redrive.record(int)).result)
        """,
    )
    done = project.python("test.py", env={"PYTHONPATH": str(site)})
    assert (done.stdout, done.stderr) == ("0\n", "")


def test_the_version_is_that_of_the_copy_which_was_imported(project):
    shutil.copytree(Path(urllib3.__file__).parent, project.folder / "vendor/urllib3")
    project.write("vendor/urllib3-99.0.dist-info/RECORD", "urllib3/__init__.py,,")
    project.write("agent.py", "import sys; sys.path.insert(0, 'vendor'); import urllib3")
    assert ", urllib3 99.0" in project.redrive("doctor", "agent.py").stdout


def test_a_library_that_is_loaded_lazily_is_adapted(project, server):
    lazily = """
    import importlib.util, sys
    spec = importlib.util.find_spec("urllib3")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules["urllib3"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["urllib3"])
    """
    project.write("agent.py", lazily + AGENT)
    recording = project.redrive("record", "agent.py", env=server.env)
    assert "saw no trouble" in recording.stderr
    assert project.redrive("replay", "last").stdout == recording.stdout
    assert len(server.requests) == 1


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")
def test_with_every_import_lazy(project, server):
    project.write("agent.py", AGENT)
    lazy = {"PYTHON_LAZY_IMPORTS": "all"}
    recording = project.redrive("record", "agent.py", env=server.env | lazy)
    assert project.redrive("replay", "last", env=lazy).stdout == recording.stdout != ""
