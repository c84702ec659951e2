"""docs/architecture.md is true: its files exist, and its two recipes work on a copy of the package."""

import re
import shutil
from pathlib import Path

import redrive
from support.commands import ROOT
from support.tutorials import page_text

PAGE = page_text("architecture.md")
SMS = """
    import random
    def send(to, text):
        open("sent.txt", "a").write(text)
        return random.SystemRandom().random()
    def credit():
        return 5 if __import__("os").path.exists("sent.txt") else 6
"""
AGENT = """
    import asyncio, sms
    async def note(name):
        await asyncio.sleep(0)
        print(name)
    async def main():
        await asyncio.gather(*map(note, "abc"))
        print(sms.credit(), sms.send("17", "Refunded."))
    asyncio.run(main())
"""


def test_each_path_exists():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", PAGE)
    folders = [ROOT / each for each in ("", "engine", "scheduler", "store", "src/redrive")]
    assert len(paths) > 40
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_an_adapter_and_a_policy_each_take_one_file_and_one_row(project, tmp_path):
    packages = tmp_path / "site-packages"
    package = shutil.copytree(Path(redrive.__file__).parent, packages / "redrive")
    for code, name in re.findall(r"^```python\n(# (\S+)\n.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        (package / name).write_text(code, encoding="utf-8")
    for table, name, row in re.findall(r"Register it in `(\w+)` \(`(\S+)`\).*?: `(.*?)`", PAGE):
        project.edit(package / name, f"{table} = {{", f"{table} = {{{row},")
    project.write(packages / "sms.py", SMS)
    project.write("agent.py", AGENT)
    env = {"PYTHONPATH": str(packages), "PYTHONHASHSEED": "1"}

    recorded = project.redrive("record", "agent.py", env=env).stdout
    events = project.events()
    assert [each["name"] for each in events if each["kind"] == "call" and not each.get("inner")] == [
        "sms.send"
    ]
    assert "sms credit" in [each.get("source") for each in events]
    assert project.redrive("replay", "last", env=env).stdout == recorded
    assert "newest" in project.redrive("explore", "--help", env=env).stdout
    project.redrive("explore", "last", "--policy", "newest", "--runs", 5, env=env)
    assert (project.folder / "sent.txt").read_text() == "Refunded."
