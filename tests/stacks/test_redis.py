"""Agents on a real Redis, with a password and over TLS."""

import shutil
import socket
from pathlib import Path

import pytest
import redis

from support.servers import PASSWORD, Certificates, everything_logged, faithful, free_port, program, running

AGENT = Path(__file__).with_name("agents") / "on_redis.py"


class Server:
    def __init__(self, folder):
        self._files, self._port, self._folder = Certificates(folder), free_port(), folder
        self.env = {
            "REDIS_URL": f"rediss://:{PASSWORD}@localhost:{self._port}/1",
            "AUTHORITY": str(self._files.authority),
        }
        self.client = redis.from_url(self.env["REDIS_URL"], ssl_ca_certs=self._files.authority)

    def running(self):
        options = {
            "port": 0,
            "tls-port": self._port,
            "bind": "127.0.0.1",
            "requirepass": PASSWORD,
            "save": "",
        }
        options |= {"tls-cert-file": self._files.certificate, "tls-key-file": self._files.key}
        options |= {"tls-auth-clients": "no", "dir": self._folder}
        words = (word for name, value in options.items() for word in (f"--{name}", value))
        return running([program("redis-server"), *words], self._port)

    def connections(self):
        return self.client.info()["total_connections_received"]


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


@pytest.mark.parametrize("args", [[], ["asyncio"]], ids=["threads", "asyncio"])
def test_parallel_work_replays_with_the_server_up_and_then_stopped(project, server, args):
    shutil.copy(AGENT, project.folder)
    with server.running():
        recorded = project.redrive("record", AGENT.name, *args, env=server.env)
        assert server.client.mget("count", "sum", "doubled") == [b"4", b"12", b"16"]
        before = server.connections()
        faithful(project, recorded)
        assert server.connections() == before
    faithful(project, recorded)
    logged = everything_logged(project)
    assert PASSWORD not in logged and "Tr0ub4dor&a-77" not in logged
    effects = {each["name"]: each["effect"] for each in project.events() if each["kind"] == "call"}
    expected = {"redis get": "read", "redis incrby": "write", "redis transaction": "write"}
    assert expected.items() <= effects.items()


CLIENT = """
    import asyncio, os, sys, redis, redis.asyncio, redrive
    client = redis.from_url(os.environ["REDIS_URL"], ssl_ca_certs=os.environ["AUTHORITY"])
"""


def test_a_run_on_a_warm_pool_replays_from_a_cold_process(project, server):
    agent = """
    def agent():
        return client.incr("count"), client.pipeline().get("count").execute()

    if __name__ == "__main__":
        client.ping()
        print([(run.result, run.notes) for run in (redrive.record(agent, id=id) for id in "ab")])
    """
    project.write("agent.py", CLIENT + agent)
    with server.running():
        said = project.python("agent.py", env=server.env).stdout
    assert said == "[((1, [b'1']), []), ((2, [b'2']), [])]\n"
    assert "faithfully" in project.redrive("replay", "b").stderr


def test_explore_reorders_commands_but_pops_nothing_before_it_is_pushed(project, server):
    agent = """
    client = redis.asyncio.from_url(os.environ["REDIS_URL"], ssl_ca_certs=os.environ["AUTHORITY"])
    seen = []

    async def give():
        await client.get("anything")
        seen.append("pushing")
        await client.lpush("queue", "job")

    async def take():
        await client.blpop("queue")
        assert "pushing" in seen, "impossible"

    async def slow():
        await client.blpop("nothing", 0.1)
        seen.append("slow")

    async def fast():
        await client.get("anything")
        assert "slow" not in seen, "the race"

    async def main():
        await asyncio.gather(take(), give())
        await asyncio.gather(slow(), fast())

    asyncio.run(main())
    """
    project.write("agent.py", CLIENT + agent)
    with server.running():
        project.redrive("record", "--id", "a", "agent.py", env=server.env)
    report = project.redrive("explore", "a", "--runs", 30, expect=1).stdout
    assert "the race" in report and "impossible" not in report


def test_a_killed_run_goes_on_with_commands_but_not_inside_a_watch(project, server):
    agent = """
    @redrive.tool(effect="read")
    def doom():
        if os.path.exists("doomed"):
            os.remove("doomed")
            os.kill(os.getpid(), 9)

    client.incr("count")
    with client.pipeline() as pipe:
        if sys.argv[1:]:
            pipe.watch("count")
            client.incr("other")
            pipe.multi()
        doom()
        print(pipe.incr("count").execute())
    """
    project.write("agent.py", CLIENT + agent)
    with server.running():
        for id, args in (("plain", []), ("watching", ["watch"])):
            project.write("doomed", "")
            project.redrive("record", "--id", id, "agent.py", *args, env=server.env, expect=-9)
        assert project.redrive("resume", "plain", env=server.env).stdout == "[3]\n"
        assert (
            "a WATCH of Redis was open"
            in project.redrive("resume", "watching", env=server.env, expect=2).stderr
        )
        assert server.client.get("count") == b"3"


def test_a_server_that_drops_the_connection_or_never_answers_replays_as_the_same_error(project, lines):
    project.write(
        "agent.py",
        """
        import os, redis, redis.backoff, redis.retry

        for port in map(int, (os.environ["DEAF"], os.environ["TLS"])):
            once = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
            try:
                redis.Redis("127.0.0.1", port, socket_timeout=0.2, retry=once).get("a")
            except redis.RedisError as error:
                print(type(error).__name__, error)
        """,
    )
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        lines.running(),
    ):
        recorded = project.redrive("record", "agent.py", env=lines.env | {"DEAF": str(deaf.getsockname()[1])})
    assert [line.split()[0] for line in recorded.stdout.splitlines()] == ["TimeoutError", "ConnectionError"]
    faithful(project, recorded)
