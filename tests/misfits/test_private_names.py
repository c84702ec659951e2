"""Each private name that the registry knows is renamed in its library, one at a time."""

import ast
import importlib.metadata
import json
import re
import shutil
from pathlib import Path

import pytest

import redrive
from redrive.adapters.install import LIBRARIES, WITH_FALLBACK
from support.commands import ROOT
from support.example_runs import QUIET

HERE = Path(__file__).parent
# These use each other's private names, and would be released together.
TOGETHER = [
    {"concurrent", "multiprocessing"},
    {"langchain_core", "langgraph", "langsmith"},
    {"importlib", "frozen_importlib"},
    {"httpcore", "httpx"},
]
# Slow libraries that these import. A process starts cold after all if one has the name that is renamed.
PRELOADED = {
    "openai-agents": ["openai"],
    "mcp": ["mcp_types"],
    "pydantic-ai-slim": ["httpx", "httpx2", "pydantic"],
    **dict.fromkeys(("langgraph", "langgraph-checkpoint", "langchain-core"), ("langsmith.run_trees",)),
}


def is_installed(library):
    return library == "Python" or any(importlib.metadata.distributions(name=library))


def rename(name):
    """The setting that takes `module:Class.name`, or a module, away."""
    package = re.split("[.:]", name.lstrip("_"))[0]
    family = next((each for each in TOGETHER if package in each), {package})
    return {"RENAME": " ".join([re.split("[.:]", name)[-1], *family])}


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("library", [*filter(is_installed, LIBRARIES), "trio"])
def test_without_a_name_the_agent_runs_and_replays_only_by_a_fallback(library, project, server):
    for file in ("driver.py", "uses.py"):
        shutil.copy(HERE / file, project.folder)
    env = server.env | QUIET | {"PYTHONPATH": str(HERE / "site-packages"), "HOME": str(project.folder.parent)}

    def drive(*args, **more):
        done = project.python("driver.py", library, *args, env=env | more, preload=PRELOADED.get(library, []))
        return json.loads(done.stdout), done.stderr

    good, _ = drive("good", *LIBRARIES.get(library, ()) if library != "Python" else ())
    assert (good["notes"], good["replayed"], good["bodies on replay"]) == ([], good["result"], 0)
    for number, name in enumerate(good["names"]):
        got, said = drive(f"without-{number}", *good["modules"], **rename(name))
        misfit = f"does not fit {library} "
        assert (got["result"], got["bodies"]) == (good["result"], good["bodies"]), name
        assert misfit in said, name
        assert got["bodies on replay"] == 0, name
        if library in WITH_FALLBACK:
            assert got["its own replay"] == good["result"], name
            assert got.get("replayed") == good["result"] or misfit in got["refused"], name
            continue
        assert misfit in got.get("refused", ""), name
        if got["run"]:
            assert any(misfit in note for note in got["notes"]), name
            with pytest.raises(redrive.RedriveError, match=f"When it was recorded, redrive {misfit}"):
                redrive.replay(got["run"], store=project.store, in_process=True)
        else:
            assert said.count("redrive:") == 1 and "runs unrecorded" in said, name
    print(f"{library}: {len(good['names'])} names")


def test_no_private_attribute_is_used_that_no_patch_asks_for():
    """Or the test above would not know of it, and an agent would learn of its absence in mid-run."""
    files = [file for folder in ("adapters", "scheduler") for file in (ROOT / folder).rglob("*.py")]
    nodes = [(file, node) for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]
    # Documented, for all their underscores.
    known = {"_getframe", "_current_frames", "_clear_type_cache", "_clear_internal_caches", "_exit", "_local"}
    known |= {"_get_running_loop", "_fields", "_make", "_replace"}
    used = set()
    for file, node in nodes:
        match node:
            case ast.Constant(str(text)) if re.fullmatch(r"[\w. ]+", text):
                known.update(re.split("[. ]", text))
            case ast.Attribute(ast.Name("self"), name, ast.Store()) | ast.Name(name, ast.Store()):
                known.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                known.add(name)
            case ast.Attribute(attr=name) if re.fullmatch("_(?!_|redrive).+", name):
                used.add((name, file.name))
    assert len(used) > 50
    assert sorted(each for each in used if each[0] not in known) == []
