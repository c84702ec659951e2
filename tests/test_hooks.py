"""The hooks stay in a process after its first run, so they must be unnoticeable."""


def test_functions_bound_before_the_first_run_are_recorded(project):
    project.write(
        "host.py",
        """
        import dataclasses, datetime, os, random, sys, time, uuid
        from trio import run
        import redrive

        early = random.Random()

        @dataclasses.dataclass
        class Note:
            made: object = dataclasses.field(default_factory=datetime.datetime.now)
            at: float = dataclasses.field(default_factory=time.time)
            clock = time.monotonic

        async def inside():
            return time.perf_counter()

        def agent(now=time.time_ns, entropy=os.urandom):
            drawn = [entropy(4), early.random(), uuid.uuid4()]
            return repr([Note(), Note().clock(), now(), run(inside), *drawn])

        if __name__ == "__main__":
            again = redrive.replay("last") if sys.argv[1:] else redrive.record(agent)
            print(again.result, again.notes)
        """,
    )
    recorded = project.python("host.py").stdout
    assert recorded.endswith(" []\n")
    assert project.python("host.py", "again").stdout == recorded


def test_replaced_functions_behave_like_the_originals(project):
    project.write(
        "agent.py",
        """
        import copy, datetime, inspect, os, pickle, queue, random, threading, time, trio, uuid
        from unittest import mock

        for fn in (time.time, time.sleep, os.urandom, uuid.uuid1, trio.run):
            print(pickle.loads(pickle.dumps(fn)) is fn, copy.deepcopy(fn) is fn, fn.__name__)
        print(0 <= pickle.loads(pickle.dumps(random.random))() < 1)
        print(list(inspect.signature(trio.run).parameters))
        print(type(pickle.loads(pickle.dumps(datetime.datetime.now))()), queue.SimpleQueue[int].__args__)
        with mock.patch("time.time", return_value=5):
            print(time.time())

        class Mine(datetime.datetime): pass
        print(type(Mine.now()), Mine.now(tz=datetime.UTC).tzinfo)
        lock = threading.Lock()
        for wrong in (
            lambda: time.sleep(-1), lambda: time.sleep("1"), lambda: os.urandom(-1), lambda: os.environ[1],
            lambda: os.environ["ABSENT"], lambda: random.getrandbits(-1), lock.release, lambda: time.time(1),
            lambda: lock.acquire(False, 1), lambda: lock.acquire(timeout=-5), lambda: copy.deepcopy(lock),
            threading.Thread().join, lambda: trio.run(print), lambda: datetime.datetime.now(5),
        ):
            try:
                wrong()
            except Exception as error:
                print(type(error))
        """,
    )
    bare = project.python("agent.py").stdout
    assert project.redrive("record", "agent.py").stdout == bare
    assert project.redrive("replay", "last").stdout == bare


def test_a_forked_child_leaves_the_run(project):
    project.write(
        "agent.py",
        """
        import os, sys, time, redrive

        @redrive.tool
        def who():
            return os.getpid()

        if (child := os.fork()) == 0:
            time.sleep(0.01)
            sys.exit(7 if who() == os.getpid() else 1)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), who() == os.getpid())
        """,
    )
    assert project.redrive("record", "agent.py").stdout == "7 True\n"
    assert [event["kind"] for event in project.events()].count("call") == 1


def test_other_callbacks_of_the_collector_are_not_the_agent(project):
    project.write(
        "host.py",
        """
        import gc, time, redrive

        heard = []
        gc.callbacks.append(lambda *_: heard.append(time.perf_counter()))

        def agent():
            gc.collect()
            gc.callbacks.append(lambda *_: heard.append(time.monotonic()))
            heard.clear()
            gc.collect()
            return len(heard), time.time()

        run = redrive.record(agent)
        print(run.result[0], [event.source for event in run.events() if event.kind == "read"])
        """,
    )
    assert project.python("host.py").stdout == "4 ['time.time']\n"
