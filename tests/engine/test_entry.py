"""An agent recorded in one process is found again in another."""

import pytest

AGENT = """\
import dataclasses, random, redrive

@dataclasses.dataclass
class Ticket:
    text: str

@redrive.tool
def look(ticket):
    open("ledger", "a").write("x")
    return Ticket(f"{ticket.text} {random.random()}")

async def agent(ticket):
    print(look(ticket))

class Desk:
    def handle(self, ticket):
        print(look(ticket))

    @classmethod
    def handle_any(cls, ticket):
        print(look(ticket))
"""
GUARD = "if __name__ == '__main__':\n    "


@pytest.mark.parametrize(
    "ending",
    [
        f"{GUARD}redrive.record(agent, Ticket('t'))",
        "redrive.record(agent, Ticket('t'))",
        "import functools; redrive.record(functools.partial(agent, ticket=Ticket('t')))",
        "redrive.record(Desk.handle_any, Ticket('t'))",
    ],
)
def test_a_function_of_the_script(project, ending):
    project.write("agent.py", AGENT + ending)
    stdout = project.python("agent.py").stdout
    assert project.redrive("replay", "last").stdout == stdout
    (project.folder / "agent.py").unlink()
    assert project.redrive("replay", "last", "--as-recorded").stdout == stdout
    assert (project.folder / "ledger").read_text() == "x"


@pytest.mark.parametrize(
    "argv", [("-m", "app.main"), ("-c", "from app.agents import *; redrive.record(agent, Ticket('t'))")]
)
def test_a_function_in_a_package(project, tmp_path, argv):
    project.write("app/__init__.py", "")
    project.write("app/agents.py", AGENT)
    project.write(
        "app/main.py",
        f"from .agents import *\ndef main(): print(look(Ticket('t')))\n{GUARD}redrive.record(main)",
    )
    stdout = project.python(*argv).stdout
    assert project.redrive("replay", "last", "--store", project.store, cwd=tmp_path).stdout == stdout


def test_a_method_must_be_handed_over(project):
    project.write("agent.py", f"{AGENT}{GUARD}redrive.record(Desk().handle, Ticket('t'))")
    stdout = project.python("agent.py").stdout
    assert "pass it to redrive.replay as agent=" in project.redrive("replay", "last", expect=2).stderr
    code = "from agent import *; redrive.replay('last', agent=Desk().handle)"
    assert project.python("-c", code).stdout == stdout


def test_replaying_a_script_leaves_the_host_alone(project):
    project.write("counter.py", "import random; SEED = random.random(); seen = []")
    project.write(
        "agent.py",
        """\
        import atexit, counter
        counter.seen.append(1)
        atexit.register(print, counter.seen, counter.SEED)
        """,
    )
    stdout = project.redrive("record", "agent.py").stdout
    host = """\
        import atexit, sys, counter, redrive
        atexit.register(print, "the host ends")
        before = sys.argv[:], sys.path[:], sys.modules["__main__"], sys.modules["counter"]
        redrive.replay("last")
        redrive.replay("last")
        print(counter.seen, before == (sys.argv, sys.path, sys.modules["__main__"], sys.modules["counter"]))
        """
    assert (
        project.python(project.write("host.py", host)).stdout == f"{stdout}{stdout}[] True\nthe host ends\n"
    )


def test_record_inside_a_recorded_script_is_part_of_its_run(project):
    project.write("agent.py", f"{AGENT}print(redrive.record(agent, Ticket('t')).result)")
    stdout = project.redrive("record", "agent.py").stdout
    assert project.redrive("replay", "last").stdout == stdout
    assert len(list(project.store.glob("runs/*"))) == 1
