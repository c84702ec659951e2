"""The `redrive` marker and `--redrive-failures`, on a suite that knows nothing else of redrive."""

import re

from support.hosted import listed

CONFTEST = """
    import os, random
    import httpx, pytest

    @pytest.fixture(scope="session")
    def url():
        return os.environ["MOCK_URL"] + "/echo"

    @pytest.fixture(scope="session")
    def account(url):
        yield httpx.post(url, content="open").json()["id"]
        httpx.post(url, content="close")

    @pytest.fixture
    def order(url, account):
        made = httpx.post(url, content=f"order {account} {random.random()}").json()["id"]
        yield made
        httpx.post(url, content=f"cancel {made}")
"""
SUITE = """
    import asyncio, unittest
    import httpx, pytest, pytest_asyncio, pytest_trio, trio

    pytestmark = pytest.mark.redrive

    @pytest.mark.parametrize("text", ["a b", "A/b"])
    def test_sync(url, order, text, tmp_path, capsys, monkeypatch):
        monkeypatch.setenv("TEXT", text)
        (tmp_path / "order").write_text(order)
        print(httpx.post(url, content=text + (tmp_path / "order").read_text()).json()["body"])
        assert capsys.readouterr().out == f"{text}{order}\\n"

    @pytest_asyncio.fixture
    async def client():
        async with httpx.AsyncClient() as client:
            yield client

    @pytest.mark.asyncio
    async def test_asyncio(url, client, account):
        for reply in asyncio.as_completed([client.post(url, content=f"{account} {n}") for n in range(3)]):
            await client.post(url, content=(await reply).json()["id"])

    @pytest_trio.trio_fixture
    async def pause():
        await trio.sleep(0.01)
        yield

    @pytest.mark.trio
    async def test_trio(url, pause):
        async with httpx.AsyncClient() as client, trio.open_nursery() as nursery:
            for _ in range(2):
                nursery.start_soon(client.post, url)

    @pytest.fixture
    async def reply(url, anyio_backend):
        async with httpx.AsyncClient() as client:
            yield await client.post(url)

    class TestAnyio:
        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_with_a_fixture(self, url, reply):
            async with httpx.AsyncClient() as client:
                assert (await client.post(url, content=reply.json()["id"])).is_success

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["trio"])
        async def test_on_trio(self, url):
            async with httpx.AsyncClient() as client:
                assert (await client.post(url)).is_success
"""


def pytest_in(project, *args, **options):
    return project.python(
        "-m",
        "pytest",
        "-p",
        "no:langsmith_plugin",
        "-W",
        "error::UserWarning",
        "-o",
        "asyncio_default_fixture_loop_scope=function",
        *args,
        cold=True,
        **options,
    )


def test_marked_tests_are_recorded_on_request_and_then_replayed(project, server):
    project.write("tests/conftest.py", CONFTEST)
    project.write("tests/test_shop.py", SUITE)
    missing = pytest_in(project, env=server.env, expect=1).stdout
    assert "6 failed" in missing and "pytest tests/test_shop.py::test_trio --redrive-record once" in missing
    assert server.requests == []
    assert "6 passed" in pytest_in(project, "--redrive-record", "once", env=server.env).stdout
    bundles, made = sorted(project.folder.glob("tests/recordings/test_shop/*.redrive")), len(server.requests)
    assert len(bundles) == 6 and listed(project) == []
    assert [each.body for each in server.requests].count(b"open") == 1
    assert "6 passed" in pytest_in(project, "--redrive-record", "once", "-n", "2").stdout
    for bundle in bundles:
        assert "replayed faithfully" in project.redrive("replay", bundle, cold=True).stderr
    project.edit("tests/test_shop.py", "content=text + ", "content=text.upper() + ")
    changed = pytest_in(project, "-k", "test_sync", expect=1).stdout
    assert "POST /echo was called with other arguments" in changed and "--redrive-record rewrite" in changed
    assert len(server.requests) == made
    project.edit("tests/test_shop.py", "{text}{order}", "{text.upper()}{order}")
    pytest_in(project, "-k", "test_sync", "--redrive-record", "rewrite", "-n", "2", env=server.env)
    assert "6 passed" in pytest_in(project).stdout


FLAKY = """
    import random, unittest
    import pytest

    class Dice:
        def roll(self):
            return random.randrange(10**9)

    @pytest.mark.parametrize("turn", range(3))
    def test_dice(turn, order):
        assert turn != 1 or Dice().roll() < 0

    def test_sets():
        assert list({f"name {number}" for number in range(30)}) == []

    class Old(unittest.TestCase):
        def test_old(self):
            self.assertEqual(random.random(), 2)

    @pytest.mark.xfail
    def test_known():
        assert False
"""


def test_a_failure_is_caught_once_and_then_fails_every_time(project, server):
    project.write("conftest.py", CONFTEST)
    project.write("test_flaky.py", FLAKY)
    said = pytest_in(project, "--redrive-failures", env=server.env, expect=1).stdout
    runs = dict(re.findall(r"::(\S+): redrive replay (\w+)", said))
    assert list(runs) == ["test_dice[1]", "test_sets", "Old::test_old"]
    assert [each["id"] for each in listed(project) if each["hosted"] == "request"] == list(runs.values())
    made, roll = len(server.requests), re.findall(r"assert \(1 != 1 or (\d+) < 0\)", said)[0]
    replays = [project.redrive("replay", run, cold=True).stderr for run in runs.values()]
    assert all(
        "replayed faithfully" in each and "the same failure (AssertionError" in each for each in replays
    )
    assert roll in replays[0]
    commands = ["--ex", "break test_flaky.py:11", "--ex", "continue", "--ex", "p turn * 100"]
    assert "100" in project.redrive("debug", runs["test_dice[1]"], *commands, cold=True).stdout
    assert len(server.requests) == made
