"""The processes that run schedules: they may end at any time, and may be spread over services."""

import ctypes
import functools
import posix
import socket

import pytest
import trio

import redrive
from redrive.engine.explore.forks import Forks
from redrive.engine.explore.job import SchedulePlan
from redrive.engine.processes.fork_server import ForkServer
from support import bugs


@redrive.tool(effect="read")
async def fetch(name):
    raise AssertionError("A body ran.")


async def ends_if_b_is_first():
    async def one(name):
        order.append(await fetch(name))

    order = []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(one, "a")
        nursery.start_soon(one, "b")
    if order[0] == "b":
        ctypes.CDLL(None)._exit(1)


@pytest.fixture
def explore(tmp_path):
    options = {"store": tmp_path, "fakes": {"fetch": lambda name: name}, "backend": "trio", "runs": 10}
    return functools.partial(redrive.explore, ends_if_b_is_first, policy="exhaustive", **options)


def test_a_schedule_whose_process_dies_is_unanswered_and_the_rest_go_on(explore):
    report = explore()
    assert list(report.lacking) == ["an end: its process died"]
    assert report.explored - report.unanswered > 1


def test_a_default_timeout_for_sockets_does_not_reach_the_servers_pipe(explore):
    socket.setdefaulttimeout(60)
    try:
        assert explore().explored > 2
    finally:
        socket.setdefaulttimeout(None)


def test_a_server_that_has_died_is_an_error():
    server = ForkServer(lambda pipe: posix._exit(0))
    with server, pytest.raises(redrive.RedriveError, match="runs the schedules has died"):
        Forks(server, 2).run([SchedulePlan()] * 3)


SPREAD = """
import sys
import redrive
from redrive._workers import executors

executors.OnRay = lambda address, jobs: executors.Local(2)
for ray in (None, "local"):
    report = redrive.explore(sys.argv[1], seed=1, runs=12, ray=ray)
    print(report.distinct, [(each.found_after, each.schedules) for each in report.failures])
"""


def test_schedules_that_are_spread_over_services_come_out_the_same(project):
    here, spread = project.python("-c", SPREAD, bugs.record_passing(project, "b1_trio")).stdout.splitlines()
    assert here == spread and "(" in here
