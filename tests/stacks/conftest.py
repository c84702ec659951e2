import pytest

from support.databases import mariadb, postgres  # noqa: F401
from support.line_server import LineServer
from support.servers import Certificates


@pytest.fixture
def lines(tmp_path):
    return LineServer(Certificates(tmp_path))
