"""Of the environment and of a `.env` file, the log has the values that the agent used, and no other."""

import json
import textwrap

import pytest

from support.leaks import leaks

UNUSED = "plainword"
SHELL = {"FOO": UNUSED, "AWS_THING": UNUSED, "APP_MODE": "fast", "APP_SIZE": "3", "EMPTY": ""}
# As Notepad saves it.
DOTENV = "\ufeff" + "\r\n".join(
    [
        f"FIRST={UNUSED}",
        f"# {UNUSED}",
        "CITY=Oslo",
        'export GREETING="hello there"',
        "APP_MODE=slow",
        'POEM="two\r\nlines"',
        "WHERE=${CITY}/centre",
        "BARE",
        f"STRIPE_LIVE='{UNUSED}'",
    ]
)
HEAD = """
import asyncio, copy, io, json, os, re, subprocess, sys
from unittest import mock
import redrive, trio

SHOW = ["sh", "-c", "echo ${#FOO}$A"]
PREFIXES = ("APP_", "SHOP_")

def child(env):
    return subprocess.run(SHOW, env=env, capture_output=True, text=True).stdout
"""
# Records every case, or replays it, and prints what each returned.
HOST = """
import importlib, json, os, sys, redrive

before, results = dict(os.environ), {}
for name in sys.argv[2:]:
    if sys.argv[1] == "record":
        run = redrive.record(importlib.import_module(name).agent, id=name, store=f"stores/{name}")
        assert not run.notes, (name, run.notes)
    else:
        run = redrive.replay(name, store=f"stores/{name}", in_process=True, strict=True)
    results[name] = run.result
    os.environ.clear(), os.environ.update(before)
print(json.dumps(results))
"""
# The agent's body, what it returns, and what else its module has.
COPIES = {
    "spread": ("return child({**os.environ, 'A': '1'})", "91\n"),
    "copied": ("env = os.environ.copy(); env['A'] = 'b'; env.pop('AWS_THING'); return child(env)", "9b\n"),
    "joined": ("return child(copy.deepcopy(dict(os.environ, B='c')) | {'A': 'c'})", "9c\n"),
    "as_bytes": ("return child({**os.environb, b'A': b'd'})", "9d\n"),
    "denied": ("return child({k: v for k, v in os.environ.items() if v and k != 'AWS_THING'})", "9\n"),
    "filtered_twice": (
        "env = dict(os.environ)\n"
        "env = {k: v for k, v in env.items() if k != 'AWS_THING'}\n"
        "env = {k: v for k, v in env.items() if k != 'APP_SIZE'}\n"
        "return child(env)",
        "9\n",
    ),
    "by_way_of": ("base = {} or os.environ\nreturn child(dict(base))", "9\n"),
    "returned": ("return child(made())", "9e\n", "def made(): return {**os.environ, 'A': 'e'}"),
    "held": (
        "return Shell().run()",
        ["9\n", "fast"],
        """
        class Tool: pass
        class Shell(Tool):
            def __init__(self): self.variables = os.environ.copy()
            def run(self): return [child(self.variables), self.variables["APP_MODE"]]
        """,
    ),
    "in_options": (
        "options = dict(env=os.environ | {'A': 'g'}, text=True)\n"
        "with subprocess.Popen(\n    SHOW, stdout=subprocess.PIPE, **options\n) as process:\n"
        "    return process.stdout.read()",
        "9g\n",
    ),
    "on_asyncio": (
        "return asyncio.run(go())",
        0,
        """
        async def go():
            return await (await asyncio.create_subprocess_exec("true", env=dict(os.environ))).wait()
        """,
    ),
    "on_trio": (
        "return trio.run(go)",
        0,
        "async def go(): return (await trio.run_process(['true'], env={**os.environ})).returncode",
    ),
    "looked_up": (
        "env = dict(os.environ)\n"
        "return [type(env) is dict, type(env['APP_MODE']) is str, int(env.get('APP_SIZE'))]",
        [True, True, 3],
    ),
    "built_names": (
        "env = dict(os.environ)\nreturn [env[f'APP_{x}'] for x in ('MODE', 'SIZE')]",
        ["fast", "3"],
    ),
    "prefix": (
        "return {k[4:].lower(): v for k, v in sorted(os.environ.items()) if k.startswith(PREFIXES)}",
        {"mode": "fast", "size": "3"},
    ),
    "loop": (
        "return pick('app_')",
        ["FAST", "3"],
        """
        def pick(prefix):
            found = []
            for name, value in sorted(os.environ.items()):
                if not re.match(prefix, name.lower()):
                    continue
                found.append(value.upper())
            return found
        """,
    ),
    "names": (
        "return ['FOO' in os.environ, 'NO' in os.environ, len(os.environ) == len([*os.environ])]",
        [1, 0, 1],
    ),
    "deleted": ("del os.environ['FOO']; return os.getenv('FOO')", None),
    "restored": (
        "old = os.environ.copy(); os.environ.clear(); gone = os.getenv('APP_MODE'); os.environ.update(old)\n"
        "return [gone, os.getenv('APP_MODE')]",
        [None, "fast"],
    ),
    "patched": (
        "with mock.patch.dict(os.environ, A='f'): inside = os.environ['A']\n"
        "return [inside, os.getenv('APP_MODE')]",
        ["f", "fast"],
    ),
}
READ = "[os.getenv(name) for name in ('CITY', 'GREETING', 'APP_MODE', 'POEM', 'WHERE', 'BARE')]"
LOADED = ["Oslo", "hello there", "fast", "two\nlines", "Oslo/centre", None]
PYTHON_DOTENV = {
    "loaded": (f"return [dotenv.load_dotenv(), *{READ}]", [True, *LOADED]),
    "from_stream": (f"dotenv.load_dotenv(stream=open('.env', encoding='utf-8')); return {READ}", LOADED),
    "from_text": ("dotenv.load_dotenv(stream=io.StringIO('FOO=1\\nB=2')); return os.environ['B']", "2"),
    "overridden": (
        "seen = [mode(), mode()]; os.environ['CITY'] = 'Rome'\n"
        "dotenv.load_dotenv(dotenv.find_dotenv(usecwd=True), override=True)\n"
        "return [*seen, mode(), os.environ['CITY']]",
        ["fast", "fast", "slow", "Oslo"],
        "def mode(): return os.environ['APP_MODE']",
    ),
    "values": (
        "found = dotenv.dotenv_values('.env')\nreturn [type(found).__name__, found['WHERE'], found['BARE']]",
        ["OrderedDict", "Oslo/centre", None],
    ),
    "merged": (
        "global CONFIG; CONFIG = {**dotenv.dotenv_values(), **os.environ}\n"
        "import later; return [get('APP_MODE'), later.city()]",
        ["fast", "Oslo"],
        "def get(name): return CONFIG.get(name)",
    ),
    "updated": ("os.environ.update(dotenv.dotenv_values('plain.env')); return os.environ['CITY']", "Oslo"),
    "handed_on": ("return child({**os.environ, **dotenv.dotenv_values('plain.env'), 'A': 'x'})", "9x\n"),
    "one_key": ("return dotenv.get_key('.env', 'CITY')", "Oslo"),
    "saved": ("return list(dotenv.set_key('saved.env', 'NEW', 'x'))", [True, "NEW", "x"]),
    "for_a_library": (
        "dotenv.load_dotenv(); import reading; return [reading.CITY, reading.scan()]",
        ["Oslo", ["Oslo/centre"]],
    ),
    "by_a_library": ("import loading; return [os.environ['CITY'], child({**os.environ})]", ["Oslo", "9\n"]),
    "not_text": (
        "try: dotenv.load_dotenv('latin.env')\nexcept UnicodeDecodeError as error: return error.start",
        len(f"A={UNUSED}\nB="),
    ),
}
SETTINGS = """
from pydantic_settings import BaseSettings
class Settings(BaseSettings, env_file=(".env", "absent.env"), extra="ignore"):
    city: str
    app_mode: str
"""
OTHERS = {
    "pydantic-settings": ("return Settings().model_dump()", {"city": "Oslo", "app_mode": "fast"}, SETTINGS),
    "python-decouple": ("from decouple import config; return [config('CITY'), config('NO', 1)]", ["Oslo", 1]),
    "environs": ("import environs; env = environs.Env(); env.read_env(); return env('WHERE')", "Oslo/centre"),
    "django-environ": ("import environ; environ.Env.read_env(); return environ.Env()('CITY')", "Oslo"),
    "starlette": ("from starlette.config import Config; return Config('.env')('CITY')", "Oslo"),
}


def write_agent(project, name, body, result=None, rest=""):
    body = textwrap.indent(body, "    ")
    project.write(f"{name}.py", f"{HEAD}\n{textwrap.dedent(rest)}\ndef agent():\n{body}\n")


def record_and_replay(project, cases):
    """The replay has other variables, and none of the files. Gives the cases that logged an unused value."""
    project.write("host.py", HOST)
    for name, case in cases.items():
        write_agent(project, name, *case)
    (project.folder / ".env").write_bytes(DOTENV.encode())
    expected = {name: case[1] for name, case in cases.items()}
    assert json.loads(project.python("host.py", "record", *cases, env=SHELL).stdout) == expected
    for file in project.folder.glob("*.env"):
        file.unlink()
    other = {"APP_MODE": "other", "APP_NEW": "1", "A": "1"}
    assert json.loads(project.python("host.py", "replay", *cases, env=other).stdout) == expected
    return [name for name in cases if leaks(project.folder / "stores" / name, UNUSED)]


def test_a_copy_of_the_environment(project):
    assert record_and_replay(project, COPIES) == []


def test_a_copy_that_cannot_be_followed_is_kept_whole(project):
    cases = {
        "printed": ("print(os.environ, file=sys.stderr); return repr(os.environ).count('word')", 2),
        "dumped": ("return json.loads(json.dumps(dict(os.environ)))['FOO']", UNUSED),
        "searched": (
            "return [k for k, v in sorted(os.environ.items()) if 'word' in v]",
            ["AWS_THING", "FOO"],
        ),
        "any_name": ("env = dict(os.environ); return len(env['foo'.upper()])", 9),
        "to_a_tool": ("return size(env=dict(os.environ))", 9, "@redrive.tool\ndef size(env): return 9"),
        "aliased": ("a = b = {}; c = a; c.update(os.environ); return len(b['FOO'])", 9),
        "in_circles": (
            "env = dict(os.environ); a = b = 'FOO'; a = b; b = a; a = a; b = b\nreturn len(env[a])",
            9,
        ),
        "formatted": ("return len('{FOO}'.format(**os.environ))", 9),
        "moving_prefix": (
            "env = dict(os.environ); p = 'APP'; p = 'F'\n"
            "return [len(v) for k, v in env.items() if k.startswith(p)]",
            [9],
        ),
    }
    assert record_and_replay(project, cases) == list(cases)


def test_python_dotenv(project):
    project.write("later.py", "import merged\ndef city(): return merged.CONFIG['CITY']")
    project.write("plain.env", f"CITY=Oslo\nOTHER={UNUSED}"), project.write("saved.env", f"OLD={UNUSED}\n")
    (project.folder / "latin.env").write_bytes(f"A={UNUSED}\nB=é\n".encode("latin-1"))
    project.write("site-packages/loading.py", "import dotenv\ndotenv.load_dotenv('.env')")
    project.write(
        "site-packages/reading.py",
        """
        import os
        CITY, EVERYTHING = os.environ.get("CITY"), dict(os.environ)
        def scan(): return [value for name, value in os.environ.items() if name.startswith("WH")]
        """,
    )
    cases = {
        name: (f"import dotenv; sys.path.append('site-packages')\n{body}", *rest)
        for name, (body, *rest) in PYTHON_DOTENV.items()
    }
    assert record_and_replay(project, cases) == []


@pytest.mark.parametrize("library", OTHERS)
def test_other_loaders(project, library):
    assert record_and_replay(project, {"loader": OTHERS[library]}) == []


SCRIPT = """
import os, subprocess, dotenv, redrive

@redrive.model("m")
def ask(text): print(text)

dotenv.load_dotenv()
env = {**os.environ, "LEVEL": "low"}
print(env["CITY"])
subprocess.run(["sh", "-c", "echo $LEVEL ${#FOO} $SHOP_API_KEY"], env=env)
ask([os.environ["PLACE"], dotenv.dotenv_values()["PLACE"]])
"""


def test_after_an_edit(project):
    key = "unused" + "7q" * 8
    project.write(".env", f"CITY=Oslo\nPLACE=harbour\nFOO={UNUSED}\nSHOP_API_KEY={key}\n")
    project.hurried().write("agent.py", SCRIPT)
    assert f"low 9 {key}" in project.redrive("record", "--id", "a", "agent.py").stdout
    assert leaks(project.store, UNUSED, key) == []

    project.write(".env", "CITY=Oslo\nPLACE=hill\nFOO=now\n")
    assert "['hill', 'hill']" in project.redrive("rerun", "a").stdout
    assert "['harbour', 'harbour']" in project.redrive("rerun", "a", "--files", "recorded").stdout

    project.edit("agent.py", '"low"', '"high"')
    assert 'LEVEL: recorded "low", now "high"' in project.redrive("replay", "a", expect=1).stderr
    project.edit("agent.py", 'print(env["CITY"])', 'print(env["FOO"] == "now")')
    assert "using the variable FOO" in project.redrive("replay", "a", expect=1).stderr


def test_a_resumed_run_gives_a_child_todays_values(project):
    crash = project.write("crash", "")
    project.write(".env", f"CITY=Oslo\nPLACE=harbour\nFOO={UNUSED}\nSHOP_API_KEY=gone\n")
    dies = "redrive.tool(lambda: os.path.exists('crash') and os._exit(9), name='step', effect='read')()"
    saves = "redrive.tool(lambda: None, name='save')()"
    project.hurried().write("agent.py", SCRIPT.replace("subprocess.run", f"{saves}\n{dies}\nsubprocess.run"))
    project.redrive("record", "--id", "a", "agent.py", expect=9)
    crash.unlink(), project.write(".env", "CITY=Oslo\nPLACE=harbour\nFOO=now\n")
    assert "low 3\n" in project.redrive("resume", "a").stdout


def test_the_start_has_only_what_an_import_may_have_read(project):
    project.write(
        "agent.py",
        """
        import os

        def size(): return os.environ["APP_SIZE"]
        def never(): return os.environ["FOO"]

        MODE, SIZE = os.environ["APP_MODE"], size()

        def main(): return [MODE, SIZE] if MODE else never()
        """,
    )
    project.write("host.py", "import agent, redrive\nredrive.record(agent.main)")
    project.hurried().python("host.py", env=SHELL | {"ANTHROPIC_THING": UNUSED})
    assert leaks(project.store, UNUSED) == []
    project.redrive("replay", "last", "--strict")


MCP_AGENT = """
import os, anyio
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client

async def main():
    command = ["-c", "echo ${#FOO} $LEVEL > seen; cat"]
    server = StdioServerParameters(command="sh", args=command, env={**os.environ, "LEVEL": "low"})
    async with stdio_client(server):
        pass

anyio.run(main)
"""


def test_the_environment_of_an_mcp_server(project):
    project.hurried().write("agent.py", MCP_AGENT)
    project.redrive("record", "agent.py", env=SHELL)
    assert (project.folder / "seen").read_text() == "9 low\n" and leaks(project.store, UNUSED) == []
    project.edit("agent.py", '"low"', '"high"')
    report = project.redrive("replay", "last", expect=1).stderr
    assert 'LEVEL: recorded "low", now "high"' in report and "FOO" not in report
