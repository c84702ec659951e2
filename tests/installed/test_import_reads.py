"""What a library reads as it is imported: clocks, entropy and variables."""

import shutil

import pytest

from support.provider import OPENAI_KEY

CLOCKS = """
import datetime, os, random, secrets, time, uuid
FACTS = [time.time_ns(), time.monotonic(), datetime.datetime.now(), time.strftime("%c"), uuid.uuid4()]
FACTS += [os.urandom(5), random.random(), random.Random().gauss(), secrets.randbelow(10**9)]
FACTS += [uuid.uuid1(), datetime.date.today()]
"""
SETTINGS = """
import os
FACTS = [os.getenv("STYLE"), "VERBOSE" in os.environ, os.environ.pop("ONCE", None), os.getenv("ONCE")]
FACTS += [os.getenv("ONLY_LATER"), sorted((k, v) for k, v in os.environ.items() if k.startswith("SHOP_"))]
KEY = os.environ["OPENAI_API_KEY"]
FOR_CHILDREN = dict(os.environ)
"""


@pytest.fixture
def project(project):
    return project.hurried()


@pytest.fixture
def install(project):
    """Installs modules, and gives the environment in which they can be imported."""

    def install(**modules):
        for name, text in modules.items():
            project.write(f"../venv/site-packages/{name}.py", text)
        return {"PYTHONPATH": str(project.folder.parent / "venv" / "site-packages")}

    return install


def at_import(project):
    return [each for each in project.events() if "module" in each]


def test_clocks_and_entropy_in_any_order_or_not_at_all(project, install):
    env = install(first=CLOCKS, second=CLOCKS, third=CLOCKS)
    project.write(
        "agent.py",
        """
        import redrive
        @redrive.tool
        def warm_up():
            import third, second, first
        warm_up()
        import first, second
        print(first.FACTS, second.FACTS)
        """,
    )
    recorded = project.redrive("record", "agent.py", env=env).stdout
    assert project.redrive("replay", "last", env=env).stdout == recorded
    assert {each["module"] for each in at_import(project)} == {"first", "second", "third"}
    assert "importing first read random bytes 5" in project.redrive("show", "last", "--all").stdout


def test_variables_that_are_used_and_no_others(project, install):
    env = install(settings=SETTINGS)
    project.write("agent.py", "import settings; print(settings.FACTS)")
    then = {"STYLE": "bold", "VERBOSE": "unread", "ONCE": "1", "SHOP_A": "a", "OTHER": "unused"}
    recorded = project.redrive("record", "agent.py", env=env | then | {"OPENAI_API_KEY": OPENAI_KEY}).stdout
    assert recorded == "['bold', True, '1', None, None, [('SHOP_A', 'a')]]\n"
    now = {"ONLY_LATER": "x", "SHOP_B": "b"}
    assert project.redrive("replay", "last", env=env | now).stdout == recorded
    log = str(project.events())
    assert "bold" in log and not any(each in log for each in (OPENAI_KEY, "unused", "unread"))

    project.redrive("rerun", "last", env=env | {"STYLE": "thin"}, expect=None)
    rerun = project.redrive("replay", "last", env=env).stdout
    assert rerun == recorded.replace("bold", "thin")


def test_a_variable_that_changes_between_imports(project, install):
    reading = "import os; STYLE = os.getenv('STYLE')"
    env = install(
        before=reading, after=reading, last=reading, loader="import dotenv; dotenv.load_dotenv('.env')"
    )
    dotenv = project.write(".env", "STYLE=bold\nOTHER=unused\n")
    project.write(
        "agent.py",
        """
        import redrive, before, loader
        redrive.tool(lambda: __import__("after").STYLE)()
        import last
        print(before.STYLE, last.STYLE)
        """,
    )
    assert project.redrive("record", "agent.py", env=env).stdout == "None bold\n"
    dotenv.unlink()
    assert project.redrive("replay", "last", env=env).stdout == "None bold\n"
    assert "unused" not in str(project.events())


def test_a_library_finds_its_files_on_another_machine(project, install, tmp_path):
    env = install(
        words="import os; os.environ['WORDS'] = __file__; import reader",
        reader="import os; open(os.environ['WORDS']).close(); os.listdir(os.environ['HOME'])",
    )
    project.write("agent.py", "import words")
    (home := tmp_path / "home").mkdir()
    project.redrive("record", "agent.py", env=env | {"HOME": str(home)})
    home.rmdir()
    moved = shutil.move(tmp_path / "venv", tmp_path / "moved")
    project.redrive("replay", "last", env={"PYTHONPATH": f"{moved}/site-packages", "HOME": str(tmp_path)})


def test_settings_of_pydantic(project, install):
    source = "from pydantic_settings import BaseSettings\nclass S(BaseSettings):\n style: str = ''\nS = S()"
    env = install(settings=source)
    project.write("agent.py", "import settings; print(settings.S)")
    project.redrive("record", "agent.py", env=env | {"STYLE": "bold", "OTHER": "unused"})
    assert project.redrive("replay", "last", env=env).stdout == "style='bold'\n"
    assert "unused" not in str(project.events())


def test_a_seeded_generator_and_a_repeated_lookup_cost_the_log_nothing(project, install):
    source = "import os, random\nr = random.Random(1)\nT = [(r.random(), os.getenv('X')) for _ in range(999)]"
    project.write("agent.py", "import tables")
    project.redrive("record", "agent.py", env=install(tables=source))
    assert [each["source"] for each in at_import(project)] == ["environment X"]


def test_bsons_ids_in_a_replay_a_debugger_and_a_finding(project):
    project.write(
        "agent.py",
        """
        import asyncio, bson, redrive
        @redrive.tool
        async def save(id, seconds):
            await asyncio.sleep(seconds)
        async def main():
            ids, done = [str(bson.ObjectId()) for _ in "ab"], []
            print(ids)
            async def job(n):
                await save(ids[n], n * 0.2)
                done.append(n)
            await asyncio.gather(job(0), job(1))
            assert done == [0, 1]
        asyncio.run(main())
        """,
    )
    recorded = project.redrive("record", "--id", "a", "agent.py", cold=True).stdout
    assert project.redrive("replay", "a", cold=True).stdout == recorded
    moves = "continue", "reverse", "next save", "p ids"
    assert recorded in project.redrive("debug", "a", *(f"--ex={each}" for each in moves), cold=True).stdout
    assert "AssertionError" in project.redrive("explore", "a", cold=True, expect=1).stdout
    assert project.redrive("replay", "last", cold=True).stdout == recorded


def test_a_library_that_the_replay_had_imported_is_a_suspect_only_if_it_diverges(project, install):
    env = install(first=CLOCKS)
    project.write("quiet.py", "import first")
    project.write("loud.py", "import first; print(first.FACTS)")
    for name in ("quiet", "loud"):
        project.redrive("record", "--id", name, f"{name}.py", env=env)
    replay = "import first, redrive; redrive.replay('quiet'); print('passed'); redrive.replay('loud')"
    done = project.python("-c", replay, env=env, expect=1)
    assert "passed" in done.stdout
    assert "Imported before this replay began" in done.stderr and "when recorded: first" in done.stderr
