"""What `record` and `doctor` take as a command, and how the store is found."""

import contextlib
import http.client
import os
import re
import shutil
import signal
import site
import sys
import venv
from pathlib import Path

import pytest

SHOW = "import random, sys; print(sys.argv[1:], __debug__, sys.warnoptions, random.random())"
PATH = f"{Path(sys.executable).parent}:{os.defpath}"


@pytest.fixture
def project(project):
    project.write("agent.py", SHOW)
    return project.hurried()


def round_trip(project, *words, path=PATH, env=None, expect=0):
    recorded = project.redrive("record", *words, env={"PATH": path, **(env or {})}, expect=expect)
    assert "saw no trouble" in recorded.stderr
    assert project.redrive("replay", "last", cold=True).stdout == recorded.stdout
    return recorded


def command(project, path, text):
    (file := project.write(path, text)).chmod(0o755)
    return file


def environment(project, name, *, has_redrive):
    """A virtual environment with a command, `fixer`, whose package no other has."""
    venv.create(root := project.folder.parent / name, symlinks=True)
    [packages] = root.glob("lib/*/site-packages")
    if has_redrive:
        (packages / "more.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    source = (
        "import os\nSTYLE = os.getenv('STYLE')\ndef main():\n print(STYLE)\n open('work.py', 'w').close()"
    )
    (packages / "fixer.py").write_text(source)
    script = f"#!{root}/bin/python -E\nimport sys\nfrom fixer import main\nsys.exit(main())\n"
    command(project, root / "bin" / "fixer", script)
    return root


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("python agent.py -m x", "['-m', 'x'] True []"),
        ("python3 -uO -W error -magent -c", "['-c'] False ['error']"),
    ],
)
def test_python_and_its_flags(project, words, shown):
    assert round_trip(project, *words.split()).stdout.startswith(shown)


def test_python_without_the_scripts_folder(project):
    project.write("other.py", "import agent")
    assert "No module named 'agent'" in round_trip(project, "python", "-P", "other.py", expect=1).stderr


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("python", "Give python a script"),
        ("python -", "Give python a script"),
        ("python -c pass", "python -c cannot be recorded"),
        ("python -uI agent.py", "python -I cannot be recorded"),
        ("python --version", "python --version cannot be recorded"),
        ("python -W", "needs an argument"),
        ("python -m nothing", "no module 'nothing'"),
        ("python2.1 agent.py", "no python2.1 on the PATH"),
        ("gone/python agent.py", "gone/python cannot be read"),
        ("nothing", "no such command"),
        ("/bin/ls", "no Python script"),
        ("./start.sh", "no Python script"),
    ],
)
def test_what_cannot_be_recorded(project, words, error):
    command(project, "start.sh", "#!/bin/sh\npython agent.py\n")
    said = project.redrive("record", *words.split(), expect=2).stderr
    assert error in said and "Traceback" not in said and not project.store.exists()


def test_a_command_of_another_environment_is_recorded_and_replayed_there(project):
    root = environment(project, "tool", has_redrive=True)
    (links := project.folder.parent / "links").mkdir()
    (links / "fixer").symlink_to(root / "bin" / "fixer")
    # A folder of that name is no program.
    (project.folder / "fixer").mkdir()
    assert round_trip(project, "fixer", path=f"{links}:{PATH}", env={"STYLE": "bold"}).stdout == "bold\n"
    work = project.write("work.py", "today")
    assert "'bold'" in project.redrive("debug", "last", "--ex=next write", "--ex=p STYLE", cold=True).stdout
    assert work.read_text() == "today"

    project.write("agent.py", "import fixer, os; print([name for name in os.environ if '_REDRIVE' in name])")
    done = project.redrive("doctor", "python", "-u", "agent.py", env={"PATH": f"{root}/bin:{PATH}"})
    assert "Nothing stands in the way" in done.stdout and "[]" in done.stderr


def test_a_bundle_cannot_name_the_python_that_replays_it(project):
    root = environment(project, "tool", has_redrive=True)
    project.redrive("record", "--id", "a", root / "bin" / "python", "agent.py")
    project.redrive("export", "a", "-o", "a.redrive")
    (root / "bin" / "python").unlink()
    command(project, root / "bin" / "python", "#!/bin/sh\nexit 77\n")
    project.redrive("replay", "a", expect=77)
    project.redrive("replay", "a.redrive")
    project.redrive("rerun", "a.redrive", "--id", "b")
    project.redrive("replay", "b")


def test_an_environment_without_redrive(project):
    root = environment(project, "fixers", has_redrive=False)
    env = {"PATH": f"{root}/bin:{os.defpath}"}
    for sign, cure in [
        ("uv-receipt.toml", "uv tool install fixers --with redrive"),
        ("pipx_metadata.json", "pipx inject fixers redrive"),
    ]:
        (root / sign).touch()
        assert cure in project.redrive("record", "fixer", env=env, expect=2).stderr
    assert (
        f"so this runs on {sys.executable}" in project.redrive("record", "python", "agent.py", env=env).stderr
    )
    activated = env | {"VIRTUAL_ENV": str(root)}
    assert "lacks redrive" in project.redrive("record", "python", "agent.py", env=activated, expect=2).stderr


def test_a_shim_and_a_long_path(project):
    real = command(
        project, "../real/show", f"#!/bin/sh\n'''exec' \"{sys.executable}\" \"$0\" \"$@\"\n' '''\n{SHOW}"
    )
    shim = command(project, "../pyenv/shims/show", '#!/bin/sh\nexec pyenv exec show "$@"\n')
    path = f"{shim.parent}:{PATH}"
    assert "is a shim" in project.redrive("record", "show", env={"PATH": path}, expect=2).stderr
    command(project, "../pyenv/bin/pyenv", f'#!/bin/sh\n[ "$*" = "which show" ] && echo {real}\n')
    assert round_trip(project, "show", "x", path=path).stdout.startswith("['x']")


def test_pytest(project):
    source = """
        import random, subprocess
        def test_it(tmp_path):
            print("drawing")
            subprocess.run(["date", "+%N"])
            assert random.random() > 2
        """
    project.write("test_it.py", source)
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    words = "pytest", "-p", "redrive", "-W", "error", f"--basetemp={project.folder.parent / 'temporary'}"
    recorded = round_trip(project, *words, env=env, expect=1).stdout
    assert "1 failed" in recorded and "drawing" in recorded
    shutil.rmtree(project.folder.parent / "temporary")
    project.edit("test_it.py", "drawing", "picking")
    # It is stopped while pytest has both descriptors redirected.
    assert "picking" in project.redrive("replay", "last", cold=True, expect=1).stderr
    assert project.redrive("replay", "last", "--as-recorded", cold=True).stdout == recorded


@pytest.mark.parametrize(
    ("number", "verdict"), [(signal.SIGINT, "replayed faithfully"), (signal.SIGTERM, "as far as it goes")]
)
def test_uvicorn_which_raises_its_signal_again(project, number, verdict):
    source = f"""
        import random, signal
        async def app(scope, receive, send):
            print(text := str(random.random()), flush=True)
            await send(dict(type="http.response.start", status=200))
            await send(dict(type="http.response.body", body=text.encode()))
            signal.raise_signal({int(number)})
        """
    project.write("app.py", source)
    words = "-m redrive record uvicorn app:app --port 0 --lifespan off --no-access-log"
    with project.start(*words.split(), env={"PATH": PATH}, cold=True) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"127.0.0.1:(\d+)", line)))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)) as client:
                client.request("GET", "/")
                answer = client.getresponse().read().decode()
            server.communicate(timeout=60)
        finally:
            server.kill()
    replayed = project.redrive("replay", "last", cold=True)
    assert replayed.stdout == f"{answer}\n" and verdict in replayed.stderr


def test_a_signal_in_the_middle_of_a_write(project):
    """A server is often told to stop just as it answers. Here the write itself brings the signal."""
    source = """
        import asyncio, contextlib, os, signal, sys
        os.mkfifo("pipe")
        reader, writer = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), os.open("pipe", os.O_WRONLY)
        os.close(reader)
        os.unlink("pipe")
        seen = []
        signal.signal(signal.SIGPIPE, lambda *_: seen.append("signal"))
        def write():
            with contextlib.suppress(BrokenPipeError):
                os.write(writer, b"x")
        async def main():
            write()
            await asyncio.sleep(0.01)
        asyncio.run(main()) if sys.argv[1:] else write()
        print(seen)
        """
    project.write("agent.py", source)
    assert round_trip(project, "agent.py", "with a loop").stdout == "['signal']\n"
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "['signal']\n" and "SIGPIPE came while it was computing" in recorded.stderr


def test_the_store_is_found_from_a_subfolder(project):
    sub = project.write("a/b/agent.py", "print('another agent')").parent
    recorded = project.redrive("record", "--id", "top", "agent.py").stdout
    project.redrive("record", "--id", "below", "agent.py", cwd=sub)
    api = "import redrive; redrive.record(print, id='api'); redrive.replay('top')"
    assert recorded in project.python("-c", api, cwd=sub).stdout
    assert not list(project.folder.glob("a/**/.redrive"))
    assert all(each in project.redrive("ls", cwd=sub.parent).stdout for each in ("top", "below", "api"))

    copy = shutil.copytree(project.folder, project.folder.with_name("copy"))
    for root in (project.folder, copy):
        assert project.redrive("replay", "top", cwd=root / "a" / "b").stdout == recorded
        assert project.redrive("replay", "below", cwd=root).stdout == "another agent\n"
    (copy / "a" / "b" / "agent.py").write_text("print('edited')")
    assert project.redrive("replay", "below", cwd=copy / "a").stdout == "edited\n"


def test_a_store_in_a_shared_folder_is_passed_over(project):
    project.redrive("record", "agent.py")
    project.folder.chmod(0o1777)
    sub = project.write("sub/agent.py", "").parent
    project.redrive("record", "agent.py", cwd=sub)
    assert (sub / ".redrive").is_dir()
