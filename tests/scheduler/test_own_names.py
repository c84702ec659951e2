"""redrive recognises some frames by name. After a rename, such a check would just stop matching."""

import ast
import functools
import importlib.util
from pathlib import Path
from types import CodeType

import pytest

import redrive
from redrive.engine.debug import stacks
from redrive.engine.run import sites
from redrive.scheduler import deadlock, unwinding
from redrive.scheduler.preemption import places, switches

PACKAGE = Path(redrive.__file__).parent
# Several of the package's folders are links, which `rglob` does not enter.
OURS = [*PACKAGE.glob("*.py"), *(file for part in PACKAGE.iterdir() for file in part.glob("**/*.py"))]
THEIRS = "threading queue concurrent.futures._base concurrent.futures.thread asyncio.events trio._core._run"
FUNCTIONS = {
    "unwinding.EDGE": [unwinding.EDGE],
    "places._BEGINNINGS": places._BEGINNINGS,
    "sites._GUESTS_EDGES": sites._GUESTS_EDGES,
    "switches._WITH_INCIDENTAL_LOCKS": switches._WITH_INCIDENTAL_LOCKS,
    "deadlock._WAITS": deadlock._WAITS,
    "stacks._LOOP_STEPS": stacks._LOOP_STEPS,
}


def nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.cache
def codes_in(file):
    return list(nested(compile(Path(file).read_bytes(), str(file), "exec", dont_inherit=True)))


def module_of(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)


@functools.cache
def qualified_names():
    files = [*OURS, *(importlib.util.find_spec(name).origin for name in THEIRS.split())]
    return {code.co_qualname for file in files for code in codes_in(file)}


@pytest.mark.parametrize("table", FUNCTIONS)
def test_each_function_that_is_looked_for_exists(table):
    assert set(FUNCTIONS[table]) - qualified_names() == set()


def test_each_name_that_a_frame_is_compared_with_exists():
    texts = (
        file.read_text(encoding="utf-8") for file in OURS if not module_of(file).startswith("redrive.ad")
    )
    compared = {
        node.comparators[0].value
        for text in texts
        if "co_qualname" in text
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Compare)
        and getattr(node.left, "attr", None) == "co_qualname"
        and isinstance(node.comparators[0], ast.Constant)
    }
    assert compared and compared - qualified_names() == set()


@pytest.mark.parametrize("prefix", sorted({*places._NEED_THE_BATON, *places._OWN_WAITS}))
def test_each_module_that_is_looked_for_exists(prefix):
    found = [module for module in map(module_of, OURS) if module.startswith(prefix)]
    # Only a package's prefix may stand for several, or a new module could match by accident.
    assert found if prefix.endswith(".") else found == [prefix]


def test_each_wrapper_is_in_a_module_that_needs_the_baton():
    files = [file for file in OURS if module_of(file).startswith(places._NEED_THE_BATON)]
    codes = [code for file in files for code in codes_in(file)]
    assert places._WRAPPERS - {code.co_name for code in codes} == set()
    assert any(code.co_qualname.startswith(places._WRAPPER_CLASS) for code in codes)
