"""Published agents, installed from PyPI and unedited, record against a mock and replay in a clean shell."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import ROOT

pytestmark = [
    pytest.mark.skipif(not os.environ.get("REDRIVE_TEST_PUBLISHED"), reason="needs REDRIVE_TEST_PUBLISHED=1"),
    pytest.mark.timeout(1200),
]
UV = shutil.which("uv") or ROOT / ".tools" / "bin" / "uv"
# So that no agent can reach anything but its mock.
OFFLINE = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def run(*words):
    subprocess.run(words, check=True, cwd=ROOT)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    run(UV, "build", "--quiet", "--out-dir", folder := tmp_path_factory.mktemp("dist"))
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    ("agent", "name"), [("aider", "aider-chat"), ("mini", "mini-swe-agent"), ("llm", "llm")]
)
def test_a_published_agent(agent, name, wheel, tmp_path):
    environment = tmp_path / "environment"
    run(UV, "venv", "--quiet", "--no-project", "--python", "3.11", environment)
    run(UV, "pip", "install", "--quiet", "--no-config", "--python", environment, name, wheel)
    scenarios = Path(__file__).with_name("scenarios.py")
    run(*OFFLINE, sys.executable, scenarios, agent, environment, tmp_path / "work")
