"""The matrix vouches only for what it has really run."""

import importlib
import re
import types
from pathlib import Path

import pytest

from support.commands import ROOT


@pytest.fixture
def matrix(monkeypatch):
    """Its modules import each other as those of a script do."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    names = "lanes", "libraries", "programs", "running", "versions_page"
    return types.SimpleNamespace(**{name: importlib.import_module(name) for name in names})


def test_the_lanes_name_tests_that_exist_and_leave_none_out(matrix):
    lanes = matrix.lanes.LANES.values()
    for selection in {test for lane in lanes for test in lane.tests()}:
        file, *test = re.split(r"::|\[", selection)
        source = (ROOT / "tests" / file).read_text(encoding="utf-8")
        assert not test or f"def {test[0]}(" in source, selection
    assert {library for lane in lanes for library in lane.libraries} == matrix.libraries.EXERCISED_BY.keys()


def test_a_lane_fails_unless_each_of_its_tests_ran_and_passed(matrix, project):
    project.write(
        "tests/test_a.py",
        """
        import pytest

        def test_good(): pass
        def test_bad(): assert False
        def test_server(): pytest.skip("the server is not installed")
        def test_old(): pytest.skip("needs mcp 1")
        """,
    )
    project.write("pytest.ini", "[pytest]\njunit_family = xunit1")

    def judge(keywords):
        arguments = "-m", "pytest", "--junitxml=report.xml", "-k", keywords
        done = project.python(*arguments, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, expect=None)
        return lambda *required: matrix.running.judge(
            done.returncode, project.folder / "report.xml", required
        )

    with pytest.raises(matrix.programs.Failed, match=r"1 failed, such as test_a\.py::test_bad"):
        judge("test")("test_a.py::test_good")
    verdict = judge("not bad")
    assert verdict("test_a.py::test_good") == 1
    for required, why in [
        ("test_a.py", "test_server was skipped"),
        ("test_a.py::test_old", "did not run"),
        ("test_a.py::test_go", "did not run"),
    ]:
        with pytest.raises(matrix.programs.Failed, match=why):
            verdict(required)


def test_the_table_has_the_oldest_and_the_newest_and_owns_up_to_gaps(matrix, tmp_path):
    page, writer = tmp_path / "limits.md", matrix.versions_page
    page.write_text(f"Above.\n{writer.BEGIN}\nstale\n{writer.END}\nBelow.\n")
    results = [
        {"date": "2027-01-02", "python": python, "versions": {"anyio": anyio}}
        for python, anyio in [("3.11.7", "4.9.0"), ("3.15.1", "4.17.0"), ("3.11.14", "4.4.0")]
    ]
    writer.write(results, page)
    first, *lines, last = page.read_text().splitlines()
    assert (first, last) == ("Above.", "Below.") and "stale" not in lines
    rows = dict(line.strip("| ").split(" | ") for line in lines if line.startswith("|"))
    assert rows["Python"] == "3.11.7\N{EN DASH}3.11.14, 3.15.1"
    assert "anyio 4.4.0\N{EN DASH}4.17.0" in rows["required"].split(", ")
    assert "crewai none" in rows["adapted"].split(", ")


def test_a_python_that_cannot_be_had_is_a_failure(matrix, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(
        matrix.programs.Failed, match=r"Python 3\.99 is missing: put python3\.99 or micromamba"
    ):
        matrix.programs.find_python("3.99", tmp_path)
