import contextlib

import pytest

from support import servers
from support.databases import postgres  # noqa: F401
from support.hosted import copy_app, hosted


@pytest.fixture
def redis_server(tmp_path):
    """Gives a context manager that runs Redis, and gives its URL."""

    @contextlib.contextmanager
    def running():
        port = servers.free_port()
        options = ["--port", port, "--bind", "127.0.0.1", "--requirepass", servers.PASSWORD, "--save", ""]
        with servers.running([servers.program("redis-server"), *options, "--dir", tmp_path], port):
            yield f"redis://:{servers.PASSWORD}@127.0.0.1:{port}/0"

    return running


@pytest.fixture
def desk(project, server):
    """Serves `apps/desk.py`. What it is given comes between `redrive` and the server's command."""
    copy_app(project, "desk.py")
    project.write("motto.txt", "Soon")

    def serving(command="serve", host="uvicorn desk:app --port {port}", env=None, **options):
        return hosted(project, f"redrive {command} {host}", server.env | (env or {}), **options)

    return serving
