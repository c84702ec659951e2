"""Rules that every adapter follows, checked on the source and on a fresh process."""

import ast
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from redrive.adapters import install

ADAPTERS = Path(install.__file__).parent
MODES = {"is_live", "on_going_live", "keeps_sources", "is_sealed"}
ROWS = [
    (module, *row.split(":")) for modules in install.LIBRARIES.values() for module, row in modules.items()
]


def questions_about_the_mode(text):
    nodes = list(ast.walk(ast.parse(text)))
    # A method may be called `source` too.
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Constant(str(name)) if name in MODES:
                yield name
            case ast.Attribute(attr="source") if node not in called:
                yield "source"


@pytest.mark.parametrize(
    "line",
    [
        "run.source.wants_baton()",
        "call.is_live",
        "isolation.is_sealed()",
        "from isolation import is_sealed",
        "getattr(run, 'on_going_live')",
    ],
)
def test_a_question_about_the_mode_is_recognised(line):
    assert list(questions_about_the_mode(line))


def test_no_adapter_touches_the_source_or_asks_for_its_mode():
    files = list(ADAPTERS.rglob("*.py"))
    asked = {
        (file.relative_to(ADAPTERS).as_posix(), name)
        for file in files
        for name in questions_about_the_mode(file.read_text(encoding="utf-8"))
        # These are no adapters: they keep sealed code from the world.
        if not (name == "is_sealed" and file.parent.name == "isolation")
    }
    assert len(files) > 50 and not asked


def test_each_row_names_a_function_of_a_module_and_a_patch():
    """From the source, since most of the libraries need not be installed."""
    for _, file, function in ROWS:
        tree = ast.parse((ADAPTERS / f"{file.replace('.', '/')}.py").read_text(encoding="utf-8"))
        [found] = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == function]
        assert [each.arg for each in found.args.args][1:] == ["patch"], (file, function)


def test_neither_a_library_nor_its_adapter_is_loaded_until_the_program_imports_it():
    program = """
        import json, sys
        from redrive.adapters.install import install

        assert install() is None
        print(json.dumps(list(sys.modules)))
        import httpx

        assert "redrive.adapters.http.httpx_transport" in sys.modules
    """
    # Not through `project`, whose processes are forks of one that has loaded libraries.
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)])))
    libraries = {module for module, _, _ in ROWS} - install.LIBRARIES[install.PYTHON].keys()
    assert not libraries & loaded
    folders = ("databases", "frameworks", "http", "libraries")
    assert not {f"redrive.adapters.{folder}" for folder in folders} & loaded
