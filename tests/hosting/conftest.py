import contextlib

import pytest

from support import servers
from support.databases import postgres  # noqa: F401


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
