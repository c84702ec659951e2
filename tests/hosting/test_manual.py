import shutil

import pytest

from support.tutorials import follow


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_tutorial(project, server):
    _, answered, listed, _, replayed, debugged, _, failed, passed = follow("incident.md", project, server.env)
    run = answered.split("redrive-run: ")[1].split()[0]
    assert "500 Internal" in answered and run in listed and replayed == "Internal Server Error"
    assert "cents = int(answer)" in debugged and "ValueError" in failed and "1 passed" in passed
    assert len(server.requests) == 1


def test_the_marker(project, server):
    missing, _, replayed = follow("testing.md", project, server.env, section="The marker")
    assert "2 failed" in missing and "2 passed" in replayed and len(server.requests) == 2
