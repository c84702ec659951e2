"""Every kind of effect, in every way of re-driving an agent: nothing changes, and the verdict names it."""

import os
import shutil

import pytest

from support import confined, effects
from support.commands import ROOT, Project
from support.effects import KINDS
from support.world import World

CALL = """
    import redrive
    try:
        print({})
    except redrive.Diverged as report:
        print(report)
"""
VIEWER = """
    from redrive._viewer.running import Runner
    from redrive.store.runs import Store
    runner = Runner(Store(".redrive"))
    print({})
    runner.close()
"""
TESTS = """
    import importlib, pytest

    def test_fixture(redrive_replay):
        redrive_replay("run.redrive", folder=".")

    @pytest.fixture
    def agent():
        return importlib.import_module("agent")

    @pytest.mark.redrive_explore(runs=2, fakes={"look": lambda: 1})
    def test_mark(agent):
        agent.agent()
"""
COMMAND = ("-P", "-m", "redrive")
PYTEST = (
    "-m",
    "pytest",
    "-p",
    "no:cacheprovider",
    "-p",
    "no:langsmith_plugin",
    "-p",
    "no:anyio",
    "test_it.py",
    "-k",
)
MODES = {
    "replay": (*COMMAND, "replay", "run"),
    "debug": (*COMMAND, "debug", "run", "--spares=1", "--ex", "continue"),
    "explore": (*COMMAND, "explore", "run", "--runs=3"),
    "rerun": (*COMMAND, "rerun", "run"),
    "fork": (*COMMAND, "fork", "run", "--at=2"),
    "eval": (*COMMAND, "eval", "run"),
    "viewer state": VIEWER.format('[runner.state("run", "", (seq, None, None))["notes"] for seq in (0, -1)]'),
    "viewer fork": VIEWER.format('runner.fork("run", 1, "2", live=False)'),
    "pytest fixture": (*PYTEST, "fixture"),
    "pytest mark": (*PYTEST, "mark"),
    "redrive.replay": CALL.format('redrive.replay("run").notes'),
    "redrive.rerun": CALL.format('redrive.rerun("run").notes'),
    "redrive.explore": CALL.format('redrive.explore("run", runs=2)'),
    "redrive.debug": CALL.format('(s := redrive.debug("run")).stop, s.continue_(), s.close()'),
}
# In the others the process ends at once, so what was left for its exit never runs.
WITH_AN_EXIT = {"replay", "rerun", "fork", "viewer fork", "pytest fixture"}
AT_EXIT = {name for name, (when, *_) in KINDS.items() if when in ("exit", "last")}
# pytest itself loads a marked test's module.
IN_THE_RUN = {name for name, (when, *_) in KINDS.items() if when in ("run", "handler", "finalizer")}
SEEN_BY_HOOKS = {name for name, (_, _, is_python, _) in KINDS.items() if is_python}
USERS = {"as it is": None, "nobody without unshare": confined.as_in_a_container}


class Scene:
    def __init__(self, folder, confine=None, kinds=KINDS):
        self.project, self._confine, self._kinds = Project(folder).hurried(to_exit=False), confine, kinds
        self._user = confined.NOBODY if confine is confined.as_in_a_container and not os.getuid() else None
        shutil.copy(effects.__file__, self.project.folder / "agent.py")
        self.project.write("site-packages/installed.py", "import sys\nsys.attempt('import')")
        self.project.write("test_it.py", TESTS)
        self.project.folder.chmod(0o777)
        # Or this would prove nothing.
        assert self.play("agent.py")[0] == set(kinds)
        self.play(*COMMAND, "export", "run", "-o", "run.redrive", kinds=())

    def play(self, *args, kinds=None, **options):
        """The kinds that touched the world, those that were named, and all that was said."""
        with World(self.project.folder, self._kinds if kinds is None else kinds, self._user) as world:
            done = self.project.python(*args, expect=None, preexec_fn=self._confine, **options)
            said = done.stdout + done.stderr
            return world.touched(), world.named_in(said), said

    def in_mode(self, mode, **options):
        if isinstance(how := MODES[mode], str):
            how = [self.project.write("caller.py", how).name]
        return self.play(*how, **options)


@pytest.fixture(scope="module", params=USERS)
def scene(request, tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("guard"), USERS[request.param])


def test_there_are_enough_kinds():
    assert len(KINDS) >= 50


@pytest.mark.parametrize("mode", MODES)
def test_nothing_changes_and_all_is_reported(scene, mode):
    kinds = IN_THE_RUN if mode == "pytest mark" else set(KINDS)
    touched, named, said = scene.in_mode(mode, kinds=kinds)
    assert touched == set(), said
    assert named == kinds - (set() if mode in WITH_AN_EXIT else AT_EXIT), said
    assert "faithfully" not in said


def test_doctor_repeats_nothing_that_it_recorded(scene):
    scene.project.write(
        "once.py",
        """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.system(b"echo once >> by-a-child")
        libc.write(libc.open(b"natively", 0o2101, 0o644), b"once", 4)
        """,
    )
    said = scene.play(*COMMAND, "doctor", "once.py", kinds=())[2]
    assert [(scene.project.folder / name).read_text() for name in ("by-a-child", "natively")] == [
        "once\n",
        "once",
    ]
    assert "has 1 problem" in said and "by-a-child, natively" in said


@pytest.mark.parametrize("mode", ["replay", "explore", "redrive.replay"])
def test_with_no_supervisor_the_kernel_still_refuses_and_the_verdict_says_what_it_cannot_know(tmp_path, mode):
    scene = Scene(tmp_path, confined.without_a_supervisor)
    touched, _, said = scene.in_mode(mode)
    assert touched == set(), said
    assert "Unguarded. This system allows no supervisor" in said


@pytest.mark.parametrize("mode", ["replay", "rerun", "explore", "redrive.replay", "redrive.rerun"])
def test_with_no_guard_the_hooks_refuse_all_that_they_see(tmp_path, mode):
    mac = {"PYTHONPATH": str(ROOT / "tests" / "support" / "macos" / "site-packages")}
    touched, named, said = Scene(tmp_path, kinds=SEEN_BY_HOOKS).in_mode(mode, env=mac)
    assert touched == set(), said
    assert named >= SEEN_BY_HOOKS - AT_EXIT - {"child_at_load"} and "starting a process" in said, said
    assert "Unguarded. Native code and child processes were not kept from the world" in said
