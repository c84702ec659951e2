"""`explore --preempt`: where it switches threads, in the project and in libraries, and where not."""

import json
import textwrap

import pytest

from redrive.scheduler.preemption.shared_state import uses_by_line

LIBRARY = {
    "stock/__init__.py": "from stock.shelves import Shelf, count_into",
    "stock/base.py": """
        class Bounded:
            def __init__(self, room):
                self.room, self.items = room, {}

            def put(self, key):
                if len(self.items) >= self.room:
                    oldest = min(self.items)
                    del self.items[oldest]
                self.items[key] = True
        """,
    "stock/shelves.py": """
        from stock.base import Bounded

        class Shelf(Bounded):
            pass

        def count_into(totals):
            totals["seen"] = totals.get("seen", 0) + 1
        """,
}
SHELVING = """
    import contextlib, os, threading
    from concurrent.futures import ThreadPoolExecutor
    import httpx
    from stock import Shelf

    shelf, http, guard = Shelf(1), httpx.Client(), {guard}
    shelf.put(-1)

    def fetch(number):
        http.get(f"{{os.environ['MOCK_URL']}}/item/{{number}}")
        with guard:
            shelf.put(number)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fetch, range(2)))
    """
# The state is an argument, so nothing in the library's text says that it is shared.
COUNTING = """
    import threading
    from stock import count_into

    totals = {}
    threads = [threading.Thread(target=count_into, args=(totals,)) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert totals == {"seen": 2}
    """


@pytest.fixture
def shop(project, server):
    """Runs commands in a project that has the library `stock` installed."""
    for name, text in LIBRARY.items():
        project.write(f"site-packages/{name}", text)
    env = server.env | {"PYTHONPATH": str(project.folder / "site-packages")}

    class Shop:
        def run(self, *args, **options):
            return project.redrive(*args, env=env, **options)

        def pytest(self, *args, **options):
            return project.python("-m", "pytest", "-q", *args, env=env, **options)

        def record(self, source):
            project.write("agent.py", source)
            self.run("record", "--id=good", "agent.py")

        def explore(self, *flags, expect, runs=100):
            usual = "--id=bad", "--first", "--seed=1", "--jobs=1", f"--runs={runs}", "--json"
            return json.loads(self.run("explore", "good", *usual, *flags, expect=expect).stdout)

    return Shop()


def switched_in(project):
    return {each["site"][0] for each in project.events("bad") if each.get("switch") == "bytecode"}


def test_a_race_in_the_base_of_an_imported_class_is_found_and_replays(shop, project):
    shop.record(SHELVING.format(guard="contextlib.nullcontext()"))
    [failure] = shop.explore("--preempt", expect=1)["failures"]
    assert failure["error"].startswith(("KeyError", "ValueError"))
    # How many it takes depends on which thread led when recorded, and on which error came first.
    assert failure["departures"] and failure["unconfirmed"] is None
    assert switched_in(project) == {"stock.base:Bounded.put"}
    assert failure["error"].partition(" ")[0] in shop.run("replay", "bad").stderr


def test_a_lock_around_the_library_is_a_fix(shop):
    shop.record(SHELVING.format(guard="threading.Lock()"))
    report = shop.explore("--preempt", expect=0, runs=40)
    assert (report["failures"], report["unanswered"]) == ([], 0)


def test_a_named_library_is_preempted_everywhere_and_its_finding_remembers_that(shop, project):
    shop.record(COUNTING)
    shop.explore("--preempt", expect=0, runs=15)
    [failure] = shop.explore("--preempt-in=stock", expect=1)["failures"]
    assert failure["unconfirmed"] is None
    assert switched_in(project) == {"stock.shelves:count_into"}
    assert "AssertionError" in shop.run("replay", "bad").stderr
    assert "Found after 1 " in shop.run("explore", "bad", "--first", "--jobs=1", expect=1).stdout

    shop.run("pin", "bad", "tests")
    assert 'preempt_in=["stock"]' in (project.folder / "tests/test_bad.py").read_text()
    assert "AssertionError" in shop.pytest("tests", "--redrive-runs=2", expect=1).stdout


def test_a_name_that_matches_nothing_is_told(shop):
    shop.record(COUNTING)
    for name, advice in [
        ("stok", "Did you mean stock?"),
        ("queue", "standard library"),
        ("", "import it by"),
    ]:
        assert advice in shop.run("explore", "good", f"--preempt-in={name}", "--jobs=1", expect=2).stderr
    report = shop.explore("--preempt-in=stock.cellar", expect=0, runs=15)
    assert report["verdict"] == "not_found"
    assert any("stock.cellar" in note for note in report["notes"])


def test_no_thread_is_switched_in_code_that_redrive_happens_to_run(shop):
    """The `__del__` stands for whatever runs, unasked, while the timers are being changed."""
    shop.record(
        """
        import sys, threading
        from redrive.scheduler.task import here

        steps = []

        class Litter:
            def __del__(self):
                steps.append("in")
                with threading.Lock():
                    steps.append("out")

        def work():
            timers = here.task.scheduler.timers
            timers.cancel(timers.add(1e12, here.task, Litter().__repr__))

        threads = [threading.Thread(target=work) for _ in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        assert steps == ["in", "out"] * 2, steps
        """
    )
    assert shop.explore("--preempt", expect=0, runs=60)["unanswered"] == 0


@pytest.mark.parametrize(
    "wrapped", ["work", "redrive.step(work)", "redrive.tool(work)", "functools.lru_cache(work)"]
)
def test_a_thread_is_switched_in_code_that_redrive_wraps(shop, project, wrapped):
    project.write(
        "agent.py",
        f"""
        import functools, threading, redrive

        total = [0]

        def work(number):
            total[0] += 1

        work = {wrapped}
        threads = [threading.Thread(target=work, args=(number,)) for number in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        assert total == [2]
        """,
    )
    shop.run("record", "--id=good", *["--open=work"] * ("tool" in wrapped), "agent.py")
    shop.explore("--preempt", expect=1)


def test_the_lines_that_use_shared_state(tmp_path):
    source = textwrap.dedent(
        """
        LIMIT, seen, calls = 3, set(), 0

        def note(key, into):
            global calls
            calls += 1  # shared
            into[key] = LIMIT
            if key not in seen:  # shared
                seen.add(key)  # shared

        def memoized(function):
            def wrapper(key):
                kept[key] = function(key)  # shared
            return wrapper

        class Queue:
            def __init__(self):
                self.name, self.rows = "", []
                self.rows.append(None)

            def take(self):
                mine = []
                mine.append(self.name)
                rows = self.rows  # shared
                return rows.pop()  # shared

            def peek(self):
                return self.rows[-1]  # shared
        """
    )
    (file := tmp_path / "library.py").write_text(source)
    marked = {number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# shared")}
    assert uses_by_line(str(file)).keys() == marked
