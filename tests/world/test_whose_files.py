"""No file is left out for its name or for who opens it, but for those that a library keeps for itself."""

import shutil
import textwrap
from pathlib import Path

import pytest

LIBRARY = """
import os

CACHE = os.path.join(os.path.dirname(__file__), "cache.txt")

def cached():
    if not os.path.exists(CACHE):
        with open(CACHE, "w") as file:
            file.write("filled")

def load(path):
    with open(path) as file:
        return file.read()
"""
KEY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 3


@pytest.fixture
def packages(tmp_path):
    (folder := tmp_path / "venv" / "site-packages").mkdir(parents=True)
    (folder / "library.py").write_text(LIBRARY)
    return folder


@pytest.fixture(params=["linux", "macos"])
def env(request, packages):
    """On macOS no kernel guard stands behind the hooks."""
    system = Path(__file__).parents[1] / "support" / request.param / "site-packages"
    return {"PYTHONPATH": f"{packages}:{system}"}


def calls(project):
    return [event["name"] for event in project.events() if event["kind"] == "call"]


def test_every_change_is_logged_and_none_is_repeated(project, packages, env, tmp_path, files_in):
    names = ["app.py", "ca.pem", "lib.so", "sub/inner", "opened", "doubled", "pooled", "at_exit"]
    files = [*(project.folder / name for name in names), packages / "other.py", packages / "notes"]
    project.write("data/__init__.py", "")
    project.write("data/prompt.txt", "Be brief.")
    project.write(
        "agent.py",
        """
        import atexit, click, importlib.resources, multiprocessing.pool, os, pkgutil, sys
        packages = sys.argv[1]
        for name in ("app.py", "ca.pem", "lib.so", f"{packages}/notes"):
            with click.open_file(name) as file:
                text = file.read()
            with click.open_file(name, "w") as file:
                file.write(f"{text} and more")
        with open(f"{packages}/other.py", "a") as file:
            file.write("patched")
        os.remove("inner", dir_fd=os.open("sub", os.O_RDONLY))
        with open(os.devnull, "w", opener=lambda _, flags: os.open("opened", flags)) as file:
            file.write("text")
        with os.fdopen(os.dup(os.open("doubled", os.O_WRONLY)), "w") as copy:
            copy.write("text")
        with multiprocessing.pool.ThreadPool(1) as pool:
            pool.map(os.remove, ["pooled"])
        atexit.register(os.remove, "at_exit")
        print(pkgutil.get_data("data", "prompt.txt"), importlib.resources.read_text("data", "prompt.txt"))
        try:
            click.open_file("/home/nobody at all/.profile", "a")
        except OSError:
            pass
        """,
    )

    def fill(text):
        for file in files:
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)

    fill("then")
    recorded = project.redrive("record", "agent.py", packages, env=env)
    assert "saw no trouble" in recorded.stderr
    assert {
        *(f"write {name}" for name in ("app.py", "ca.pem", "lib.so", "opened", "a descriptor")),
        *(f"write {packages}/{name}" for name in ("notes", "other.py")),
        *("remove sub/inner", "remove pooled", "remove at_exit", "open /home/nobody at all/.profile"),
    } <= set(calls(project))
    fill("today")
    project.write("data/prompt.txt", "Ramble.")
    before = files_in(tmp_path)
    assert project.redrive("replay", "last", env=env).stdout == recorded.stdout
    assert files_in(tmp_path) == before


def test_a_librarys_own_files_are_neither_compared_nor_changed_again(project, packages, env):
    project.write("agent.py", "import library\nlibrary.cached()")
    cache = packages / "cache.txt"
    project.redrive("record", "agent.py", env=env)
    assert [event["text"] for event in project.events() if event.get("type") == "housekeeping"] == [
        f"open {cache}"
    ]
    project.redrive("replay", "last", env=env)
    cache.unlink()
    project.redrive("replay", "last", env=env)
    assert not cache.exists()


def test_a_librarys_certificate_may_be_cached_and_its_private_key_is_not_logged(project, packages):
    project.write("key.pem", f"-----BEGIN PRIVATE KEY-----\n{KEY}\n-----END PRIVATE KEY-----\n")
    project.write("ca.pem", "a certificate")
    project.write(
        "agent.py",
        """
        import functools, library, redrive
        certificate = functools.cache(library.load)
        def agent():
            return len(library.load("key.pem")), certificate("ca.pem")
        if __name__ == "__main__":
            redrive.record(agent), redrive.record(agent)
        """,
    )
    env = {"PYTHONPATH": str(packages)}
    project.python("agent.py", env=env)
    assert KEY not in str(project.events())
    assert "Not in the recording: open ca.pem" in project.redrive("replay", "last", env=env).stderr


def test_a_run_with_the_first_rules_replays_and_repeats_no_write(project, env):
    project.redrive("import", Path(__file__).parents[1] / "golden" / "format1-sync-library_files.redrive")
    app = project.write("app.py", "today")
    project.redrive("replay", "last", "--as-recorded", "--trust", env=env)
    assert app.read_text() == "today"


@pytest.mark.parametrize("how", ["module", "function", "command"])
def test_an_installed_agent_is_the_users_code(project, packages, tmp_path, how):
    (package := packages / "coder").mkdir()
    source = """
        import os, pathlib
        def main():
            prompt = pathlib.Path(__file__).with_name("prompt.txt").read_text()
            pathlib.Path("app.py").write_text(f"{prompt} {os.getpid()}")
        """
    (package / "__init__.py").write_text(textwrap.dedent(source))
    (package / "__main__.py").write_text("from coder import main\nmain()")
    (package / "prompt.txt").write_text("Be brief.")
    command = project.write("../venv/bin/coder", "import sys\nfrom coder import main\nsys.exit(main())\n")
    env = {"PYTHONPATH": str(packages)}
    if how == "function":
        project.python("-c", "import coder, redrive; redrive.record(coder.main)", env=env)
    else:
        project.redrive("record", *(["-m", "coder"] if how == "module" else [command]), env=env)
    (package / "prompt.txt").write_text("Ramble.")
    app = project.write("app.py", "today")
    assert "Changed" not in project.redrive("replay", "last", env=env).stderr
    project.redrive("replay", "last", "--as-recorded", env=env)

    (package / "prompt.txt").write_text("Be brief.")
    moved = shutil.move(packages.parent, tmp_path / "other venv") / "site-packages"
    edited = moved / "coder" / "__init__.py"
    edited.write_text(edited.read_text().replace("{prompt} ", "{prompt}: "))
    if how != "command":
        report = project.redrive("replay", "last", env={"PYTHONPATH": str(moved)}, expect=1).stderr
        assert "coder/__init__.py:5, in main" in report and "Changed since the recording" in report
        assert "gone" not in report
    assert app.read_text() == "today"
