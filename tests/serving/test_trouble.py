"""A store that fails under a server, and a server that is killed. REDRIVE_TEST_KILLS=500 is the full size."""

import ctypes
import json
import os
from pathlib import Path

import pytest

import redrive

SERVER = Path(__file__).with_name("agents_in_trouble.py")
KILLS = int(os.environ.get("REDRIVE_TEST_KILLS", "10"))
TROUBLES = ["full", "deleted", "read-only"]
REPLAY_ALL = """\
import glob, os, redrive
for folder in glob.glob("store*/runs/*"):
    print(redrive.replay(os.path.basename(folder), store=folder.partition("/")[0]).outcome)
"""


def bound_by_permissions():
    """Root is too, once it has dropped CAP_DAC_OVERRIDE with PR_CAPBSET_DROP."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


def serve(project, trouble, on_log_error):
    (project.folder / "read-only").mkdir(0o500)
    done = project.hurried().python(SERVER, trouble, on_log_error, preexec_fn=bound_by_permissions)
    if any((project.folder / "read-only").iterdir()):
        pytest.skip("this user may write to any folder")
    return done


def ledger(project, verb):
    lines = (project.folder / "ledger").read_text().splitlines()
    return [line.split()[1] for line in lines if line.startswith(verb)]


def stored_calls(project, stores):
    runs = [
        redrive.load(each.name, store=each.parents[1]) for each in project.folder.glob(f"{stores}/runs/*")
    ]
    return runs, {call.args["name"]: call.status for run in runs for call in run.calls()}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_by_default_no_request_fails(project, trouble):
    done = serve(project, trouble, "continue")
    assert {name: each for name, each in json.loads(done.stdout).items() if each} == {"gaps": 3}
    assert len(ledger(project, "seen")) == 120
    assert done.stderr.count("\n") == done.stderr.count("has a gap") == 3
    if trouble == "full":
        runs, calls = stored_calls(project, ".redrive")
        assert [run.outcome for run in runs] == ["gap"] * 3 and len(calls) > 6
        assert "has a gap" in project.redrive("replay", "last", expect=1).stderr


@pytest.mark.parametrize("trouble", TROUBLES)
def test_refuse_writes_makes_none_that_is_not_logged(project, trouble):
    errors = json.loads(serve(project, trouble, "refuse_writes").stdout)["errors"]
    assert len(errors) == 3 and all("was not run, since it could not be logged" in each for each in errors)
    assert sorted(ledger(project, "paid")) == sorted(ledger(project, "seen"))
    if trouble == "full":
        assert set() < set(ledger(project, "paid")) <= stored_calls(project, ".redrive")[1].keys()


@pytest.mark.timeout(3000)
def test_kill_9_loses_no_write_and_no_result_that_the_agent_saw(project):
    assert project.hurried().python(SERVER, "kill", KILLS, timeout=1000).stderr == ""
    paid = ledger(project, "paid")
    runs, calls = stored_calls(project, "store*")
    assert set(paid) <= calls.keys()
    assert {calls[payment] for payment in ledger(project, "seen")} == {"ok"}
    outcomes = project.python("-c", REPLAY_ALL, timeout=2000).stdout.split()
    assert len(outcomes) == len(runs) and outcomes.count("incomplete") >= KILLS
    cut_short = next(run for run in runs if run.outcome == "incomplete")
    refusal = project.redrive("resume", cut_short.id, "--store", cut_short._store.path, expect=2).stderr
    assert "its client or its handles went with its process" in refusal
    assert ledger(project, "paid") == paid
