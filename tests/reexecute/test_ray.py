"""A cluster gives the verdicts that local processes do, even if it loses a worker."""

import json
import os
import shutil
import signal
import sys
import tempfile
import time

import pytest

from support import bugs, shop
from support.commands import Project

RUNS = int(os.environ.get("REDRIVE_TEST_RAY", "0"))
pytestmark = [
    pytest.mark.skipif(not RUNS, reason="set REDRIVE_TEST_RAY to a number of runs, with the ray extra"),
    pytest.mark.timeout(300 + 5 * RUNS),
]
ENV = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
ENV["RAY_AUTH_TOKEN"] = os.urandom(16).hex()
CLUSTER = """
import json, sys
from ray.cluster_utils import Cluster

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
cluster = Cluster()
cluster.add_node(num_cpus=0, include_dashboard=False, **node)
workers = [cluster.add_node(num_cpus=1, **node) for _ in range(2)]
print(json.dumps([cluster.address, workers[0].all_processes["raylet"][0].process.pid]), flush=True)
sys.stdin.read()
cluster.shutdown()
"""
RECORD = """
import os, sys
import redrive, agent
from redrive.store.bundle import export_bundle

for number in range(int(sys.argv[1])):
    agent.PROMPT = ["Refund 100 percent.", "Refund 50 percent.", "We never refund."][number % 3]
    with redrive.record(agent.agent, f"A-{number}")._open() as log:
        export_bundle(log, f"golden/{number}.redrive")
"""


@pytest.fixture
def cluster(tmp_path):
    """Its address, and the id of one worker's process."""
    # Ray's sockets go there, and their paths must be short.
    folder = tempfile.mkdtemp()
    options = {"stdin": -1, "stderr": sys.stderr, "env": ENV | {"RAY_TMPDIR": folder}}
    with Project(tmp_path / "cluster").start("-c", CLUSTER, **options) as process:
        yield json.loads(process.stdout.readline())
        process.communicate()
    shutil.rmtree(folder, ignore_errors=True)


def verdicts(report):
    return {case["golden"]: case["verdict"] for case in json.loads(report)["cases"]}


def test_an_eval_survives_a_worker(project, model, cluster):
    address, worker = cluster
    project.write("agent.py", shop.AGENT)
    (project.folder / "golden").mkdir()
    project.python("-c", RECORD, RUNS, env=model.env, timeout=120 + RUNS)
    ledger = (project.folder / "ledger").read_text()
    model.requests.clear()
    local = project.redrive("eval", "golden", "--json", expect=1, env=model.env, timeout=120 + 2 * RUNS)
    assert set(verdicts(local.stdout).values()) == {"same", "unanswered"}
    part = len(model.requests) * 4 // 3
    command = "-m", "redrive", "eval", "golden", "--json", "--ray", address
    with project.start(*command, env=model.env | ENV) as process:
        while len(model.requests) < part:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        os.kill(worker, signal.SIGKILL)
        report, said = process.communicate()
    assert verdicts(report) == verdicts(local.stdout), said
    assert (project.folder / "ledger").read_text() == ledger


def test_explore_finds_the_same(project, cluster):
    run = bugs.record_passing(project, "b1_trio")
    command = "explore", run, "--json", "--seed", 1, "--runs", 40
    here, there = (
        json.loads(project.redrive(*command, *options, expect=1, env=ENV).stdout)
        for options in ([], ["--ray", cluster[0]])
    )
    for report in (here, there):
        project.redrive("replay", report["failures"][0].pop("run"))
    assert here["failures"] == there["failures"] and here["distinct"] == there["distinct"]
