"""One browser, one set of runs and one server for all of these tests."""

import shutil
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import CHROMIUM, Visitor, chromium, seq_of, viewer
from support.commands import Project
from support.exports import redrive
from support.provider import MockProvider

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """A project with the runs of agents.py, signed, and `forked`: `support` with a smaller order."""
    project = Project(tmp_path_factory.mktemp("viewer") / "my projé").hurried()
    shutil.copy(Path(__file__).with_name("agents.py"), project.folder)
    redrive("keygen", project.folder / "key")
    with MockProvider() as server:
        project.python("agents.py", env=server.env | {"REDRIVE_SIGNING_KEY": "key"})
        project.write("order.json", '{"customer": "Bo", "cents": 1}')
        at = seq_of(project, "support", "find_order")
        project.redrive(*f"fork support --id forked --at {at} --set {at}=order.json".split(), env=server.env)
        project.env = server.env
        yield project


@pytest.fixture(scope="package")
def url(shop):
    with viewer(shop, "--key", "key.pub") as address:
        yield address


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed: apt-get install chromium")
    # A process for each page visited would take a quarter of these tests' time.
    with chromium(
        "--renderer-process-limit=1", "--process-per-site", "--disable-site-isolation-trials"
    ) as launched:
        yield Visitor(launched)


@pytest.fixture
def page(browser):
    """Whatever a test does, no script may fail, and the content policy must have nothing to refuse."""
    yield browser.page
    assert browser.leave() == []


@pytest.fixture
def visit(page, url):
    def go(query="", place=""):
        # No two are alike, so the page is loaded anew.
        page.goto(f"{url}&{query}&visit={uuid.uuid4()}#{place}")

    return go
