import json

from support.provider import MockProvider

RACY = """
    import json, random, socket, sys, trio, redrive

    @redrive.tool(effect="read")
    async def ask(name):
        assert sys.argv[1] == "record"
        await trio.sleep(random.uniform(0, 0.004))
        return name

    async def agent():
        order = []

        async def work(name):
            order.append(await ask(name))

        async with trio.open_nursery() as nursery:
            for name in "abcdefg":
                nursery.start_soon(work, name)
        return "".join(order)

    if __name__ == "__main__":
        sys.addaudithook(lambda event, args: event == "socket.connect" and sys.exit("a connection"))
        for id in map(str, range(200)):
            is_recording = sys.argv[1] == "record"
            run = redrive.record(agent, id=id) if is_recording else redrive.replay(id, in_process=True)
            print(run.result)
"""


def test_two_hundred_recordings_of_a_race_each_replay_in_their_own_order(project):
    project.write("racy.py", RACY)
    recorded = project.python("racy.py", "record").stdout.split()
    assert len(recorded) == 200
    assert len(set(recorded)) > 50
    assert project.python("racy.py", "replay").stdout.split() == recorded


def test_a_run_that_waited_an_hour_replays_without_waiting(project):
    # The recording is let off its hour by a body that winds the recorder's clock forward.
    project.write(
        "agent.py",
        """
        import time, trio, redrive
        from redrive.scheduler import real

        @redrive.tool
        async def wind_on():
            await trio.sleep(0.01)
            before = real.monotonic
            real.monotonic = lambda: before() + 3600

        async def main():
            start = trio.current_time()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wind_on)
                await trio.sleep(3600)
            print(trio.current_time() - start)

        trio.run(main)
        """,
    )
    recorded = project.redrive("record", "agent.py").stdout
    assert float(recorded) >= 3600
    assert project.redrive("replay", "last").stdout == recorded


def test_paths_name_tasks_by_parent_name_and_ordinal(project):
    project.write(
        "agent.py",
        """
        import functools, threading, trio

        def crunch(): pass

        async def research():
            await trio.to_thread.run_sync(functools.partial(crunch))

        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(research)
                nursery.start_soon(trio.sleep, 0, name="billing")
                nursery.start_soon(research)

        trio.run(main)
        threading.Thread(target=crunch).start()
        """,
    )
    project.redrive("record", "agent.py")
    events = project.events()
    spawned = [event["task"] for event in events if event["kind"] == "spawn"]
    assert spawned == [
        "main/research#1",
        "main/billing#1",
        "main/research#2",
        "main/research#1/crunch#1",
        "main/research#2/crunch#1",
        "main/crunch#1",
    ]
    assert sorted(event["task"] for event in events if event["kind"] == "exit") == sorted(spawned)


def test_a_write_is_on_disk_before_its_body_and_its_result_before_the_agent(project):
    project.write(
        "agent.py",
        """
        import json, trio, redrive

        def on_disk():
            return [event.kind for event in redrive.load("last").events() if event.kind in ("call", "result")]

        @redrive.tool
        def pay():
            return on_disk()

        @redrive.tool
        async def pay_later():
            await trio.sleep(0.001)
            return on_disk()

        seen = [pay(), redrive.value("after", on_disk), trio.run(pay_later), redrive.value("after", on_disk)]
        print(json.dumps(seen))
        """,
    )
    seen = json.loads(project.redrive("record", "agent.py").stdout)
    assert seen == [["call", "result", "call", "result"][:count] for count in (1, 2, 3, 4)]


def test_a_growing_chat_costs_about_its_unique_text(project):
    # A write each turn commits the log twice, which is more often than a slow model would.
    project.write(
        "chat.py",
        """
        import datetime, random, openai, redrive

        @redrive.tool
        def listen():
            return " ".join(random.randbytes(4).hex() for _ in range(100))

        client, history = openai.OpenAI(), []
        for turn in range(200):
            history.append({"role": "user", "content": listen()})
            system = {"role": "system", "content": f"It is {datetime.datetime.now()}."}
            reply = client.chat.completions.create(model="m", messages=[system, *history])
            history.append({"role": "assistant", "content": reply.choices[0].message.content})
        print(sum(len(message["content"]) for message in history))
        """,
    )
    with MockProvider(latency=(0, 0)) as server:
        unique = project.redrive("record", "chat.py", env=server.env).stdout
    stored = sum(path.stat().st_size for path in project.store.rglob("*") if path.is_file())
    print(f"{stored} bytes stored for {unique.strip()} of unique text")
    assert int(unique) < stored * 3
    assert stored <= 1.5 * int(unique) + 128 * 1024
    assert project.redrive("replay", "last").stdout == unique
