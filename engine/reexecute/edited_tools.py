"""The tools whose code is not what it was when they gave their recorded answers."""

import ast
import collections
import contextlib
import functools
import os
from collections.abc import Iterable, Iterator

from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.run.project import source_text
from redrive.engine.secrets.placeholders import PLACEHOLDER

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# By name: the file and the code of each thing that is called so.
_Definitions = dict[str, list[tuple[str, ast.AST]]]


class EditedTools:
    """Compares the recorded code of each tool with today's, so that a rerun can say what it assumes."""

    def __init__(self, setup: ReplaySetup) -> None:
        self._setup = setup
        self.files_of = functools.cache(self._files_of)

    def _files_of(self, tool: str) -> list[str]:
        """The files in which its function has changed, or anything of the project's that it names."""
        if not self._setup.changed:
            return []
        then, now = self._definitions
        names, files = [tool], set[str]()
        for name in names:
            old, new = ({(file, _gist(node)) for file, node in each.get(name, ())} for each in (then, now))
            files.update(file for file, _ in old ^ new if old)
            for _, node in then.get(name, ()):
                names += [
                    each for each in dict.fromkeys(_names_in(node)) if each in then and each not in names
                ]
        return sorted(files)

    @functools.cached_property
    def _definitions(self) -> tuple[_Definitions, _Definitions]:
        setup = self._setup
        then = {source["path"]: source["text"] for source in setup.recording.sources.values()}
        now = then | {
            file: setup.secrets.scrub_text(source_text(os.path.join(setup.folder, file)) or "")
            for file in then
            if file in setup.changed or f"{file} (gone)" in setup.changed
        }
        return _defined(then.items()), _defined(now.items())


def _defined(texts: Iterable[tuple[str, str]]) -> _Definitions:
    found: _Definitions = collections.defaultdict(list)
    for file, text in texts:
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            tree = ast.parse(PLACEHOLDER.sub("__secret__", text))
            for node in ast.walk(tree):
                if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                    # A docstring is part of the prompt, and changes no answer.
                    node.body = node.body[ast.get_docstring(node) is not None :]
                    for name in {node.name, *_given_names(node.decorator_list)}:
                        found[name].append((file, node))
            for node in tree.body:
                if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        if isinstance(target, ast.Name):
                            found[target.id].append((file, node.value))
    return found


def _given_names(decorators: Iterable[ast.expr]) -> Iterator[str]:
    """As in `@tool(name="refund")` or `@tool("refund")`."""
    for call in (each for each in decorators if isinstance(each, ast.Call)):
        given = [*call.args[:1], *(each.value for each in call.keywords if str(each.arg).startswith("name"))]
        yield from (
            each.value for each in given if isinstance(each, ast.Constant) and type(each.value) is str
        )


def _parts(node: ast.AST) -> list[ast.AST]:
    """A function's decorators and annotations say how it is offered, not what it does."""
    if isinstance(node, _FUNCTIONS):
        return [*node.args.defaults, *filter(None, node.args.kw_defaults), *node.body]
    return [node]


def _gist(node: ast.AST) -> str:
    return "\n".join(map(ast.dump, _parts(node)))


def _names_in(node: ast.AST) -> Iterator[str]:
    found = [each for part in _parts(node) for each in ast.walk(part)]
    own = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    own |= {each.id for each in found if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    yield from (each.id for each in found if isinstance(each, ast.Name) and each.id not in own)
    yield from (each.attr for each in found if isinstance(each, ast.Attribute))
