"""Agents on plain sockets, against real servers, which a replay neither needs nor disturbs."""

import base64
import shutil
from pathlib import Path

import pytest

from support.servers import PASSWORD, Certificates, everything_logged, faithful

AGENTS = Path(__file__).with_name("agents")


@pytest.mark.parametrize(
    "command", ["blocking.py", "on_asyncio.py", "on_anyio.py asyncio", "on_anyio.py trio"]
)
def test_parallel_tasks_replay_with_the_server_up_and_then_stopped(project, lines, command):
    shutil.copy(AGENTS / command.split()[0], project.folder)
    with lines.running():
        recorded = project.redrive("record", *command.split(), env=lines.env)
        heard = list(lines.heard)
        faithful(project, recorded)
        assert lines.heard == heard
    assert b"drop" in heard and "TimeoutError" in recorded.stdout
    faithful(project, recorded)


@pytest.mark.parametrize("host", ["asyncio", "uvloop"])
def test_a_served_run_replays_whatever_its_hosts_loop(project, lines, host):
    shutil.copy(AGENTS / "on_asyncio.py", project.folder)
    with lines.running():
        recorded = project.python("on_asyncio.py", host, env=lines.env)
    faithful(project, recorded)


ASK = """
    import asyncio, os, socket, sys, redrive
    ADDRESS = "127.0.0.1", int(os.environ["TCP"])
"""


def test_explore_finds_a_race_between_connections_and_no_reply_before_its_request(project, lines):
    agent = """
    seen = []

    async def ask(word, pause):
        reader, writer = await asyncio.open_connection(*ADDRESS)
        reply = asyncio.ensure_future(reader.readline())
        await asyncio.sleep(pause)
        assert not reply.done(), "impossible"
        writer.write(word + b"\\n")
        assert (await reply).startswith(word), "impossible"
        seen.append(word)
        writer.close()

    async def main():
        await asyncio.gather(ask(b"first", 0.001), ask(b"second", 0.3))
        assert seen[0] == b"first", "the race"

    asyncio.run(main())
    """
    project.write("agent.py", ASK + agent)
    with lines.running():
        recorded = project.redrive("record", "--id", "a", "agent.py", env=lines.env)
    report = project.redrive("explore", "a", "--runs", 60, "--seed", 1, expect=1).stdout
    assert "the race" in report and "impossible" not in report
    assert project.redrive("rerun", "a").stdout == recorded.stdout


def test_explore_never_has_the_agents_own_server_answer_before_it_is_asked(project):
    project.write(
        "agent.py",
        """
        import asyncio, httpx
        seen = []

        async def answer(reader, writer):
            await reader.readuntil(b"\\r\\n\\r\\n")
            assert seen == ["asking"], "impossible"
            seen.append("answering")
            writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
            writer.close()

        async def main():
            server = await asyncio.start_server(answer, "127.0.0.1", 0)
            async with server, httpx.AsyncClient() as client:
                await asyncio.sleep(0.01)
                seen.append("asking")
                await client.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
                assert seen == ["asking", "answering"], "impossible"

        asyncio.run(main())
        """,
    )
    project.redrive("record", "--id", "a", "agent.py")
    assert "impossible" not in project.redrive("explore", "a", "--runs", 40).stdout


@pytest.mark.parametrize("how", ["blocking", "asyncio"])
def test_a_run_that_was_killed_with_a_connection_open_is_not_resumed_on_it(project, lines, how):
    agent = """
    @redrive.tool(effect="read")
    async def doom():
        if os.path.exists("doomed"):
            os.remove("doomed")
            os.kill(os.getpid(), 9)

    async def main():
        if sys.argv[1] == "asyncio":
            _, writer = await asyncio.open_connection(*ADDRESS)
            send = writer.write
        else:
            send = socket.create_connection(ADDRESS).send
        send(b"one\\n")
        await doom()
        send(b"two\\n")
        await asyncio.sleep(0.01)

    asyncio.run(main())
    """
    project.write("agent.py", ASK + agent), project.write("doomed", "")
    with lines.running():
        project.redrive("record", "--id", "a", "agent.py", how, env=lines.env, expect=-9)
        refusal = project.redrive("resume", "a", env=lines.env, expect=2).stderr
    assert "was open when the run was interrupted" in refusal
    assert lines.heard == [b"connected", b"one"]


LEAKS = {
    "a connection that the agent did not open": "warm.recv(100)",
    "did not open in this run": "bound.recvfrom(100)",
    "bare descriptor": "os.close(socket.create_connection(ADDRESS).detach())",
    "select.epoll": "__import__('select').epoll().register(line := socket.create_connection(ADDRESS))",
    "which the agent's event loop reads": "asyncio.run(shared())",
}


@pytest.mark.parametrize("warning", LEAKS)
def test_what_is_not_captured_is_a_leak(project, lines, warning):
    agent = f"""
    @redrive.tool
    async def greet(writer):
        writer.write(b"hello\\n")

    async def shared():
        reader, writer = await asyncio.open_connection(*ADDRESS)
        await greet(writer)
        writer.close()

    def agent():
        {LEAKS[warning]}

    warm = socket.create_connection(ADDRESS)
    warm.send(b"hello\\n")
    bound = socket.socket(type=socket.SOCK_DGRAM)
    bound.sendto(b"hello", ("127.0.0.1", int(os.environ["UDP"])))
    print(redrive.record(agent).notes)
    """
    project.write("agent.py", ASK + agent)
    with lines.running():
        assert warning in project.python("agent.py", env=lines.env).stdout


def test_served_runs_that_share_a_datagram_socket_replay_alone(project, lines):
    agent = """
    metrics = socket.socket(type=socket.SOCK_DGRAM)

    async def agent():
        for word in (b"begun", b"done"):
            metrics.sendto(word, ("127.0.0.1", int(os.environ["UDP"])))
            await asyncio.sleep(0.01)

    async def host():
        await asyncio.gather(*(redrive.arecord(agent, id=id) for id in "ab"))

    if __name__ == "__main__":
        asyncio.run(host())
    """
    project.write("agent.py", ASK + agent)
    with lines.running():
        assert project.python("agent.py", env=lines.env).stderr == ""
    assert all("faithfully" in project.redrive("replay", id).stderr for id in "ab")


def test_a_served_runs_connection_works_on_after_its_end(project, lines):
    agent = """
    import uvloop
    kept = []

    async def agent():
        kept.extend(await asyncio.open_connection(*ADDRESS))
        await asyncio.sleep(0.001)

    async def host():
        await redrive.arecord(agent)
        for word in (b"one\\n", b"two\\n"):
            kept[1].write(word)
            print((await kept[0].readline()).split()[0])
        kept[1].close()
        await kept[1].wait_closed()

    for run in (asyncio.run, uvloop.run):
        run(host())
        kept.clear()
    """
    project.write("agent.py", ASK + agent)
    with lines.running():
        done = project.python("agent.py", env=lines.env)
    assert (done.stdout, done.stderr) == ("b'one'\nb'two'\n" * 2, "")


def test_a_whole_web_server_and_its_clients_behind_proxies_replay(project, tmp_path):
    shutil.copy(AGENTS / "through_proxies.py", project.folder)
    files = Certificates(tmp_path)
    env = {"AUTHORITY": str(files.authority), "IDENTITY": str(files.both), "PROXY_PASSWORD": PASSWORD}
    recorded = project.redrive("record", "through_proxies.py", env=env)
    assert recorded.stdout.count("number") == 4
    faithful(project, recorded)
    logged = everything_logged(project)
    assert PASSWORD not in logged and base64.b64encode(f"shop:{PASSWORD}".encode()).decode() not in logged
