"""The manual's examples run, and its links lead somewhere."""

import re
import shlex

import pytest

from support.commands import ROOT
from support.tutorials import NAMED_FILE, follow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"), 1)
    if not NAMED_FILE.match(code)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_as_it_stands(name, project, server):
    project.write("example.py", EXAMPLES[name])
    assert "Traceback" not in project.hurried().python("example.py", env=server.env).stderr


def test_the_readme_records_and_replays_its_agent(project, server):
    project.hurried().write("agent.py", EXAMPLES["README-1"])
    [session] = [block for block in blocks(PAGES[0], "sh") if "redrive explore" in block]
    record, replay, *others = (shlex.split(line, comments=True)[1:] for line in session.splitlines())
    recorded = project.redrive(*record, env=server.env).stdout
    requests = len(server.requests)
    assert project.redrive(*replay).stdout == recorded != ""
    for command in others:
        if command[0] != "rerun":
            assert project.redrive(*command, *(["--runs", 10] if command[0] == "explore" else [])).stdout
    assert len(server.requests) == requests > 0
    [rerun] = [command for command in others if command[0] == "rerun"]
    assert "3 recorded, 3 live" in project.redrive(*rerun, env=server.env).stderr


def test_the_first_tutorial(project):
    diagnosed, recorded, replayed, _, _, as_recorded = follow("start.md", project)
    assert "in notify) is not recorded" in diagnosed
    assert recorded == replayed == as_recorded != ""


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "tests/README.md", ROOT / "benchmarks/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")):
        assert anchor in anchors(page.parent / target if target else page), target
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text(encoding="utf-8")
