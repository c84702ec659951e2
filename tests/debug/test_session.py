"""Moving and looking, from Python."""

import pytest

import redrive

RUNTIMES = ["trio", "asyncio", "threads"]


@pytest.fixture(scope="module")
def sessions(shop):
    opened = {}
    yield lambda runtime: opened.get(runtime) or opened.setdefault(runtime, shop.session(f"on_{runtime}"))
    for session in opened.values():
        session.close()


@pytest.fixture
def session(sessions, request):
    session = sessions(getattr(request, "param", "trio"))
    for number in list(session._points.all):
        session.delete(number)
    session.goto(0)
    return session


each_runtime = pytest.mark.parametrize("session", RUNTIMES, indirect=True)


@each_runtime
def test_tasks_have_their_own_stacks_and_variables(session):
    stop = session.next(3, "price")
    assert (stop.frame.function, stop.frame.code[-11:]) == ("buy", "price(item)")
    assert session.eval("item") == "figs"
    states = {task.path.rpartition("/")[2]: task for task in session.tasks()}
    assert states["buy#3"].status == "running"
    assert states["buy#1"].waits_for == "price(...)"
    assert "prices." in states["add_up#1"].frame.code
    assert [call.args["item"] for call in session.calls()] == ["tea", "jam", "figs"]
    session.select("buy#1")
    assert session.locals()["item"] == "'tea'"
    assert session.locals()["cart"] == "Cart(items=[], total=0)"
    assert session.print("[item for _ in range(2)]") == "['tea', 'tea']"
    session.select("add_up")
    assert session.print("item") == "'figs'", "the argument of the call at this event"
    session.select(next(task.path for task in states.values() if task.frame.function == "main"))
    mains_own = min(session.locals().keys() - {"cart", "prices", "item"})
    session.select("add_up")
    with pytest.raises(redrive.RedriveError, match=r"NameError.* Task main\S* has one in main"):
        session.print(mains_own)


@each_runtime
def test_a_watch_names_a_task_that_has_no_event_of_its_own(session):
    session.next(by="pay")
    total = session.eval("cart.total")
    session.watch("cart.total")
    backward = [session.reverse() for _ in range(3)]
    assert backward[0].changes[0].new == str(total)
    assert backward[2].changes[0].old == "0"
    for stop in backward:
        assert (stop.task.rpartition("/")[2], stop.frame.code) == ("add_up#1", "cart.total += cents")
    assert session.print("cart.total") == backward[2].changes[0].new
    assert [session.continue_() for _ in range(2)] == [backward[1], backward[0]]
    assert (session.continue_().seq, session.stop.changes) == (session.last, ())


@each_runtime
def test_pdb_steps_through_one_task_while_the_others_run(session):
    session.next(by="price")
    lines, said = iter(["next", "cents = 7", "next", "p cents, cart.items[-1]", "quit"]), []
    stop = session.pdb(lambda prompt: next(lines), said.append)
    assert "(7, 'tea')" in "".join(said)
    assert stop.is_between and "prices." in stop.frame.code
    assert session.eval("item") == "tea"
    # What pdb changed is gone.
    session.next(by="pay")
    assert session.eval("cart.total") == session.event.args["cents"]


def test_steps_by_sort_and_within_a_task(session):
    calls = [session.next(by="call").seq for _ in range(4)]
    assert session.event.name == "pay"
    assert [session.back(by="tool").seq for _ in range(3)] == calls[2::-1]
    assert (session.next(by="task").task, session.event.kind) == ("main/buy#1", "result")
    assert session.back(by="task").seq == calls[0]
    assert session.next(1000).seq == session.last
    with pytest.raises(redrive.RedriveError, match="no later event"):
        session.next()


def test_breakpoints_hold_in_both_directions(session):
    by_condition = session.break_("price", "item == 'jam'")
    by_line = session.break_("on_trio.py:30", "item == 'figs'")
    by_kind = session.break_("write")
    forward = [session.continue_() for _ in range(4)]
    assert [stop.breakpoints for stop in forward] == [(by_condition,), (by_line,), (by_kind,), ()]
    assert forward[1].frame.code == "cart.items.append(item)"
    assert [session.reverse() for _ in range(3)] == forward[2::-1]
    assert session.reverse().seq == 0


def test_a_condition_alone_stops_at_the_first_event_where_it_holds(session):
    session.break_(condition="len(cart.items) == 2")
    session.continue_()
    assert session.eval("len(cart.items)") == 2
    session.back()
    assert session.eval("len(cart.items)") == 1


def test_a_watch_may_be_set_before_its_names_exist_and_outlive_its_frame(session):
    session.watch("cart")
    stops = [session.continue_() for _ in range(6)]
    assert [stop.frame.function for stop in stops].count("buy") == 3
    assert stops[0].changes[0].old == "Cart(items=[], total=0)"


@each_runtime
def test_looking_reaches_no_world_and_changes_nothing(session, shop):
    session.next(by="price")
    assert session.eval("__import__('time').time()") == session.event.time
    for expression in (
        "pay(5)",
        "open('ledger.txt', 'w')",
        "__import__('os').system('touch ledger.txt')",
        "__import__('os').remove('on_trio.py')",
    ):
        with pytest.raises(redrive.RedriveError, match="never reaches the world"):
            session.print(expression)
    with pytest.raises(redrive.RedriveError, match="ended the process"):
        session.print("__import__('os')._exit(1)")
    session.print("cart.items.append('stolen'), random.random(), __import__('time').sleep(3600)")
    assert session.eval("cart.items") == ["stolen"]
    session.next(by="pay")
    assert sorted(session.eval("cart.items")) == ["figs", "jam", "tea"]
    assert session.continue_().failure is None
    assert not (shop.folder / "ledger.txt").exists()


def test_a_watch_that_changes_the_state_spoils_only_its_search(session):
    session.next(by="price")
    number = session.watch("setattr(cart, 'total', -1)")
    before = session.seq
    with pytest.raises(redrive.RedriveError, match="changes the agent's state"):
        session.continue_()
    session.delete(number)
    assert (session.seq, session.eval("cart.total")) == (before, 0)
    assert session.continue_().failure is None


def test_a_watch_stops_at_the_line_that_made_the_change(project):
    changes = [
        "seen = [double(1)]",
        "seen += [random.random()]",
        "seen.append(3) or nothing()",
        "seen.append(4) or double(2)",
        "seen[0] = nothing()",
        "seen.reverse(), seen.pop()",
    ]
    head = "import random, redrive\ndouble = redrive.tool(abs)\ndef nothing():\n    pass\n"
    project.record("agent", head + "".join(f"{line}\ndouble(0)\n" for line in changes))
    with project.session("agent") as session:
        session.goto(-1)
        session.watch("seen")
        assert [session.reverse().frame.code for _ in changes] == changes[::-1]


def test_an_agent_that_exists_only_in_memory(project):
    project.write(
        "notebook.py",
        """
        import redrive

        def main():
            double = redrive.tool(lambda number: 2 * number, name="double")
            run = redrive.record(lambda word: [double(each) for each in (1, 2)], "hi")
            with redrive.debug(run) as session:
                session.next(2, "double")
                print(*session.eval("word, each"), session.back(by="double") and session.eval("each"))
            try:
                session.next()
            except redrive.RedriveError as error:
                print(error)

        main()
        """,
    )
    assert project.python("notebook.py").stdout == "hi 2 1\nThis session is closed.\n"
