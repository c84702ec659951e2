"""Finds recorded answers that are out of date: their call would read other files, or its tool was edited."""

import ast
import bisect
import collections
import contextlib
import functools
import glob
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from redrive.engine.child_inputs import kinds
from redrive.engine.child_inputs.changes import InputChanges
from redrive.engine.child_inputs.contents import GONE, UNREAD
from redrive.engine.child_inputs.digests import Table
from redrive.engine.events import call_keys, file_events
from redrive.engine.events.call_keys import is_bookkeeping
from redrive.engine.guard import notices
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.reexecute.plan import RerunPlan, matches
from redrive.engine.run.calls import Call
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.scheduler.modules import source_text
from redrive.store import codec
from redrive.store.events import CallEvent, Encoded, ReadEvent

# Whatever answers these runs on the agent's machine, or may.
_SEE_FILES = ("process", "tool", "mcp", "query")
_MAY_WRITE = ("tool", "mcp", "process")
# These only see a process to its end, as an agent may after its last report.
_ENDINGS = frozenset(["wait", "poll", "terminate", "kill", "send_signal", "close", "aclose", "exit", "aexit"])
# A file that the run has not touched, or has removed again.
_UNTOUCHED = b""
_MOST_OPTIONS = 5
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# By name: the file and the code of each thing that is called so.
_Definitions = dict[str, list[tuple[str, ast.AST]]]


class _Contents:
    """A digest for each file, of what was put into it."""

    def __init__(self) -> None:
        self.of: dict[str, bytes] = {}
        # For each copy of a file or folder that the run has not written: the original, and the digest.
        self.copies: dict[str, tuple[str, bytes]] = {}

    def change(self, call: str, encoded: Encoded) -> dict[str, bytes]:
        """Gives the digests that it changed."""
        verb, _, file = call.partition(" ")
        args, new = codec.to_json(encoded), {}
        if verb == "open" and not {"TRUNC", "EXCL"}.isdisjoint(args["flags"]):
            new[file] = _digest(b"", "emptied")
        elif verb in ("write", "truncate", "ftruncate"):
            new[file] = _digest(self.of.get(file, _UNTOUCHED), json.dumps([verb, args]))
        elif target := file_events.target_of(call, encoded):
            new = {target + name.removeprefix(file): self.of[name] for name in self._under(file)}
            if not new:
                new[target] = _digest(b"", f"from {file}")
                self.copies[target] = file, new[target]
        if verb in file_events.REMOVING:
            new = dict.fromkeys(self._under(file), _UNTOUCHED) | new
        self.of |= new
        return new

    def _under(self, path: str) -> list[str]:
        return [name for name, digest in self.of.items() if digest and _is_in(name, path)]


class WrittenFiles:
    """What the agent has put into files, now and when recorded, and which recorded answers that outdates."""

    def __init__(self, writes: Iterable[CallEvent], ignore: Sequence[str]) -> None:
        # What had to be taken on trust. A dict, as an ordered set.
        self.assumed: dict[str, None] = {}
        self._ignore, self._now = ignore, _Contents()
        # For each file, the recorded calls that changed it, with what each left.
        self._history: dict[str, list[tuple[CallEvent, bytes]]] = {}
        then = _Contents()
        for call in (each for each in writes if each.type == "file"):
            for file, digest in then.change(call.name, call.args).items():
                self._history.setdefault(file, []).append((call, digest))

    def notice(self, call: Call) -> None:
        if call.type == "file":
            self._now.change(call.name, call.args)

    def has(self, file: str) -> bool:
        return file in self._now.of

    def original_of(self, file: str) -> str | None:
        for target, (original, digest) in self._now.copies.items():
            if _is_in(file, target) and self._now.of.get(file, digest) == digest:
                is_put_in_folder = file == f"{target}/{os.path.basename(original)}" and os.path.isfile(
                    original
                )
                return original if is_put_in_folder else original + file.removeprefix(target)
        return None

    def outdating_call(self, call: Call, recorded: CallEvent, *, starts_process: bool) -> list[str]:
        """The files for whose sake `recorded` cannot answer `call`. Lesser doubts go to `assumed`.

        A new process may read any file unasked, as `pytest` does. Other calls seldom do.
        """
        if call.type not in _SEE_FILES or not (files := list(self._differing(recorded.seq))):
            return []
        text = json.dumps(codec.to_json(call.args), ensure_ascii=False)
        sure = [
            file
            for file in files
            if _names(text, file) or (starts_process and not self._is_only_reordered(file, call))
        ]
        if not sure and _may_read_unasked(call):
            self.assumed[f"{call} gives the same answer with other content in {', '.join(files)}"] = None
        return sure

    def differing_before(self, recorded: CallEvent | None) -> list[str]:
        return list(self._differing(recorded.seq if recorded else 0))

    def outdating_read(self, file: str, recorded: ReadEvent | None) -> list[str]:
        """With nothing recorded the disk would answer, and a rerun's writes never reach it."""
        return list(self._differing(recorded.seq if recorded else 0, holding=file))

    def _differing(self, seq: int, holding: str | None = None) -> Iterator[str]:
        for file in self._history | self._now.of:
            if holding is None or _is_in(holding, file):
                history = self._history.get(file, [])
                at = bisect.bisect_left(history, seq, key=lambda each: each[0].seq)
                is_same = self._now.of.get(file, _UNTOUCHED) == (history[at - 1][1] if at else _UNTOUCHED)
                if not (is_same or matches(file, self._ignore)):
                    yield file

    def _is_only_reordered(self, file: str, call: Call) -> bool:
        """Whether tasks beside this one write the file as they did, and are just further on or behind.

        A new process then gets its recorded answer, with a note of what is assumed.
        """
        history, path = self._history.get(file, []), call.task.path
        known = {_UNTOUCHED, *(digest for _, digest in history)}
        is_related = any(_is_in(path, each.task) or _is_in(each.task, path) for each, _ in history)
        return self._now.of.get(file, _UNTOUCHED) in known and not is_related


def ignoring(files: Sequence[str]) -> str:
    globs = list(map(glob.escape, files))
    if len(files) > _MOST_OPTIONS:
        globs = sorted({f"*{os.path.splitext(each)[1] or os.path.basename(each)}" for each in globs})
    return " ".join(f"--ignore {shlex.quote(each)}" for each in globs)


def why_not_live(files: Sequence[str]) -> str:
    return (
        f"\n  A process would not find what the agent has put in {', '.join(files)}, "
        f"since a rerun writes no file.\n  Record again, or to run it on what the disk has: {ignoring(files)}"
    )


def why_outdated(files: Sequence[str]) -> str:
    return (
        f"\n  The agent has put other content in {', '.join(files)} than when that was recorded."
        f"\n  To take the recorded answer anyway: {ignoring(files)}"
    )


def _may_read_unasked(call: Call) -> bool:
    if call.type == "process":
        return _ENDINGS.isdisjoint(call.name.split()[2:])
    return call.type == "tool" and not is_bookkeeping(call.name)


def _digest(before: bytes, text: str) -> bytes:
    return hashlib.sha256(before + text.encode(errors="replace")).digest()


def _is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _names(text: str, file: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(os.path.basename(file))}(?![\w-]|\.\w)", text))


class _Write(NamedTuple):
    """A call that may have changed a file where no hook saw it."""

    task: str
    gist: int
    words: frozenset[str]


def _as_write(task: str, type: str, name: str, args: Encoded) -> _Write | None:
    if type not in _MAY_WRITE or call_keys.is_bookkeeping(name):
        return None
    text = PLACEHOLDER.sub("", call_keys.without_idempotency_key(args)).replace("\\n", " ")
    words = re.findall(r"> *(?:[\w./-]*/)?([\w.-]+)" if type == "process" else r"[\w.-]+", text)
    return _Write(task, hash((name, text)), frozenset(words)) if words else None


class Scripts:
    """Decides whether a recorded process would find other scripts today, edited or written by a tool.

    A file that a tool wrote counts as changed if the calls that name it, or else the task's last write, had
    other arguments when recorded.
    """

    def __init__(
        self, changes: InputChanges, writes: Iterable[CallEvent], written: WrittenFiles, plan: RerunPlan
    ) -> None:
        self._changes, self._writes, self._written, self._plan = changes, list(writes), written, plan
        self._calls: list[tuple[str, str, str, Encoded]] = []
        self._as_write = functools.cache(_as_write)

    def notice(self, call: Call) -> None:
        if call.effect == "write" and call.type in _MAY_WRITE:
            self._calls.append((call.task.path, call.type, call.name, call.args))

    def why_outdated(self, call: Call, recorded: CallEvent) -> str | None:
        """Why `recorded` cannot answer `call`, if so. Lesser doubts go to what is assumed."""
        changes, table = self._changes, self._changes.table_of(recorded)
        if files := self._heeded(self._written_otherwise(call, recorded, table)):
            return _why("Other calls than when that was recorded have written", files)
        if not self._plan.todays_files:
            return None
        if files := self._heeded([*changes.edited(recorded), *self._edited_originals(recorded, table)]):
            return _why("Changed since that was recorded, and may be read by its process:", files)
        if files := self._heeded(changes.in_doubt(recorded)):
            text = f"{call} runs {notices.listed(files)} as the recording left it, and not as it is today"
            self._written.assumed[text] = None
        return None

    def missing_on_disk(self, recorded: CallEvent) -> list[str]:
        """The agent's files that a live process would not find as they were, since a rerun writes none."""
        rows = self._changes.table_of(recorded).files.items()
        files = (
            name for name, row in rows if self._written.has(name) and self._changes.digest(name) != row.digest
        )
        return [file for file in files if not self._is_ignored(file)]

    def _heeded(self, files: Iterable[str]) -> list[str]:
        return [
            file for file in dict.fromkeys(files) if not (self._written.has(file) or self._is_ignored(file))
        ]

    def _is_ignored(self, file: str) -> bool:
        return matches(file, self._plan.ignore)

    def _written_otherwise(self, call: Call, recorded: CallEvent, table: Table) -> Iterator[str]:
        """Whether a tool may have written other contents than when recorded.

        The log does not have what a tool wrote, but the same calls will have written the same.
        """
        if not (table.files or table.folders):
            return
        then = [write for seq, write in self._recorded_writes if seq < recorded.seq]
        now = [write for each in self._calls if (write := self._as_write(*each))]
        gists = {write.gist for write in then}
        in_new_writes = {word for write in now if write.gist not in gists for word in write.words}
        for file, row in table.files.items():
            name = os.path.basename(file)
            if not row.is_made:
                if name in in_new_writes and kinds.is_code(name):
                    yield file
            elif _naming(then, name) != _naming(now, name) or (
                kinds.is_code(name)
                and not _naming(then, name)
                and _last_of(then, recorded.task) != _last_of(now, call.task.path)
            ):
                yield file
        if table.folders:
            listed = set(map(os.path.basename, table.files))
            yield from sorted(filter(kinds.is_found_unasked, filter(kinds.is_code, in_new_writes - listed)))

    def _edited_originals(self, recorded: CallEvent, table: Table) -> Iterator[str]:
        """The originals of the agent's copies that have been edited since."""
        for file, row in table.files.items():
            if original := self._written.original_of(file):
                then = [write for seq, write in self._recorded_writes if seq < recorded.seq]
                is_first_sight = self._changes.first_digest(file) == row.digest != UNREAD
                is_untouched = is_first_sight and not _naming(then, os.path.basename(file))
                if is_untouched and self._changes.digest(original) not in (row.digest, GONE):
                    yield original

    @functools.cached_property
    def _recorded_writes(self) -> Sequence[tuple[int, _Write]]:
        found = ((each.seq, _as_write(each.task, each.type, each.name, each.args)) for each in self._writes)
        return [(seq, write) for seq, write in found if write]


def _naming(writes: Iterable[_Write], name: str) -> list[int]:
    return [write.gist for write in writes if name in write.words]


def _last_of(writes: Iterable[_Write], task: str) -> list[int]:
    return [write.gist for write in writes if write.task == task][-1:]


def _why(cause: str, files: Sequence[str]) -> str:
    return f"\n  {cause} {notices.listed(files)}.\n  To take the recorded answer anyway: {ignoring(files)}"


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
    """The names that a tool's decorators give it, as in `@tool(name="refund")`."""
    for call in (each for each in decorators if isinstance(each, ast.Call)):
        given = [*call.args[:1], *(each.value for each in call.keywords if str(each.arg).startswith("name"))]
        yield from (
            each.value for each in given if isinstance(each, ast.Constant) and type(each.value) is str
        )


def _parts(node: ast.AST) -> list[ast.AST]:
    """What a function does. Its decorators and annotations only say how it is offered."""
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
