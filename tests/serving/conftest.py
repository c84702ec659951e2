import asyncio

import pytest
import trio
import uvloop

HOSTS = {
    "asyncio": lambda main: asyncio.run(main()),
    "uvloop": lambda main: uvloop.run(main()),
    "trio": lambda main: trio.run(main),
}


@pytest.fixture(params=HOSTS)
def host(request):
    """Runs an async function on each kind of loop."""
    return HOSTS[request.param]


@pytest.fixture(params=["recorded", "unrecorded"])
def is_recorded(request, monkeypatch):
    """For what must be the same either way."""
    if request.param == "unrecorded":
        monkeypatch.setenv("REDRIVE_DISABLE", "1")
    return request.param == "recorded"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("REDRIVE_STORE", "REDRIVE_DISABLE", "REDRIVE_MAX_RUNS"):
        monkeypatch.delenv(name, raising=False)
