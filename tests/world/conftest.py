import pytest

from support.databases import postgres  # noqa: F401


@pytest.fixture
def files_in():
    def contents(folder):
        found = (path for path in folder.rglob("*") if path.is_file())
        kept = (path for path in found if {".redrive", "__pycache__"}.isdisjoint(path.parts))
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in kept}

    return contents
