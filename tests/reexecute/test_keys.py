"""Keys in the agent's own files serve every command that goes live, and never reach the log."""

import json

import pytest

OLD, NEW = "madeUpKey1234567890", "anotherMadeUpKey0987654321"
AGENT = """
import os, dotenv, redrive

@redrive.model("m")
def ask(key, turn):
    if turn == 2 and os.path.exists("crash"):
        os._exit(9)
    open("sent", "a").write(key + "\\n")

@redrive.tool
def note(): pass

def work():
    key = os.environ["SHOP_API_KEY"]
    ask(key, 1), note(), ask(key, 2)
"""
AT_IMPORT = {
    "dotenv": "dotenv.load_dotenv()\nmain = work",
    "setdefault": "os.environ.setdefault(*open('.env').read().strip().split('='))\nmain = work",
    "in the run": "def main(): dotenv.load_dotenv(); work()",
}


def rotate(project):
    project.write(".env", f"SHOP_API_KEY={NEW}\n")
    return project.write("sent", "")


def last_call(project):
    return [each["seq"] for each in project.events("a") if each["kind"] == "call"][-1]


@pytest.fixture
def script(project):
    project.write(".env", f"SHOP_API_KEY={OLD}\n")
    project.write("agent.py", f"{AGENT}\ndotenv.load_dotenv()\nwork()")
    return project


def test_a_fork_sends_todays_key(script):
    script.redrive("record", "--id", "a", "agent.py")
    sent = rotate(script)
    script.redrive("fork", "a", "--at", last_call(script))
    assert sent.read_text() == f"{NEW}\n" and NEW not in json.dumps(script.events())
    script.redrive("replay", "last")
    (script.folder / ".env").unlink()
    assert (
        "__secret_SHOP_API_KEY__" in script.redrive("fork", "a", "--at", last_call(script), expect=2).stderr
    )
    assert sent.read_text() == f"{NEW}\n"


def test_so_does_a_resume(script):
    crash = script.write("crash", "")
    script.redrive("record", "--id", "a", "agent.py", expect=9)
    crash.unlink()
    sent = rotate(script)
    script.redrive("resume", "a")
    assert sent.read_text() == f"{NEW}\n" and NEW not in json.dumps(script.events("a"))


@pytest.mark.parametrize("how", AT_IMPORT)
def test_and_a_run_recorded_from_python(script, how):
    script.write("agent.py", f"{AGENT}\n{AT_IMPORT[how]}")
    script.python("-c", "import agent, redrive\nfor id in 'ba': redrive.record(agent.main, id=id)")
    sent = rotate(script)
    for command in ("rerun", "a"), ("fork", "a", "--at", last_call(script)):
        script.redrive(*command)
        assert NEW not in json.dumps(script.events())
    assert sent.read_text() == f"{NEW}\n" * 3
    assert "Changed" not in script.redrive("replay", "a", "--strict").stderr
    (script.folder / ".env").write_text("OTHER=1\n")
    script.redrive("rerun", "a", "--models", "recorded", "--files", "recorded")
    script.redrive("rerun", "a", "--files", "recorded", expect=2)
    assert sent.read_text() == f"{NEW}\n" * 3


def test_a_key_does_not_take_the_place_of_another_of_its_name(project):
    project.write("a.env", f"API_KEY={OLD}\n"), project.write("b.env", f"API_KEY={NEW}\n")
    load = "a, b = (dotenv.dotenv_values(f'{each}.env')['API_KEY'] for each in 'ab')\nask(a, 1)"
    project.write("agent.py", f"{AGENT}\n{load}")
    project.redrive("record", "--id", "a", "agent.py")
    (project.folder / "a.env").unlink()
    project.redrive("fork", "a", "--at", last_call(project), expect=2)
    assert (project.folder / "sent").read_text() == f"{OLD}\n"


def test_a_short_password_in_a_url_is_put_back_or_else_not_sent(project):
    project.write(".env", "SHOP_API_KEY=short\nDB=postgres://me:s3cr3t@db/shop\n")
    project.write("agent.py", f"{AGENT}\ndotenv.load_dotenv()\nask(os.environ['DB'], 1)")
    project.redrive("record", "--id", "a", "agent.py")
    at = last_call(project)
    project.redrive("fork", "a", "--at", at)
    (project.folder / ".env").unlink()
    project.redrive("fork", "a", "--at", at, expect=2)
    sent = (project.folder / "sent").read_text()
    assert "__secret" not in sent and sent.count("me:s3cr3t@db") == 2


LOGIN = """
import os, redrive
from pydantic_settings import BaseSettings

class Settings(BaseSettings):
    db_password: str
    max_pass: int

@redrive.model("m")
def ask(password, passes):
    open("sent", "a").write(f"{password} {passes + 1}\\n")

@redrive.tool
def note(): pass

def from_environ(): return os.environ["DB_PASSWORD"], int(os.environ["MAX_PASS"])
def from_settings(): return Settings().db_password, Settings().max_pass
"""
WHEN = {
    "at import": "LOGIN = {}()\ndef main(): note(); ask(*LOGIN)",
    "in the run": "def main(): login = {}(); note(); ask(*login)",
}


@pytest.mark.parametrize("when", WHEN)
@pytest.mark.parametrize("how", ["from_environ", "from_settings"])
def test_a_short_password_in_the_environment_is_used_and_never_logged(project, how, when):
    project.write("agent.py", LOGIN + WHEN[when].format(how))
    old, new = ({"DB_PASSWORD": each, "MAX_PASS": "3"} for each in ("hunter2", "Tr0ub4dor"))
    project.python("-c", "import agent, redrive; redrive.record(agent.main, id='a')", env=old)
    assert "hunter2" not in json.dumps(project.events("a"))
    project.redrive("replay", "a", "--strict")
    at = last_call(project)
    assert "__secret_" in project.redrive("fork", "a", "--at", at, expect=2).stderr
    project.redrive("fork", "a", "--at", at, env=new)
    assert "Tr0ub4dor" not in json.dumps(project.events())
    project.redrive("replay", "last", "--strict")
    assert (project.folder / "sent").read_text() == "hunter2 4\nTr0ub4dor 4\n"


def test_a_placeholder_may_go_to_a_model_in_its_prompt_and_that_is_noted(project):
    tool = "redrive.tool(lambda: open('notes').read(), name='read', effect='read')()"
    project.write("notes", 'log_in(password="Winter2031")')
    project.write("agent.py", f"{AGENT}\nask('Please fix ' + {tool}, 1)")
    project.redrive("record", "--id", "a", "agent.py", env={"SHOP_API_KEY": "short"})
    said = project.redrive("rerun", "a", env={"SHOP_API_KEY": "short"}).stderr
    assert "A model was sent __secret_password__ in its prompt" in said
    assert 'fix log_in(password="__secret_password__")' in (project.folder / "sent").read_text()
