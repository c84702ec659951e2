"""Guesses which files a command may read: those that it names, those that they name, and those that lie near.

The project's code, build settings and the data that tests name count for a program that finds its own work
(pytest, make), for any unknown program, and for a script that computes what to run. The agent's own sources
count only if a test or a script names them.
"""

import contextlib
import enum
import fnmatch
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs

from redrive.engine.child_inputs import kinds
from redrive.engine.child_inputs.contents import LARGEST_UNNAMED, Contents, status_of
from redrive.engine.guard.places import is_data

_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_SUBSTITUTION = re.compile(r"\$\(\([^()]*\)\)|\$\(([^()]*)\)|`([^`]*)`")
_FUNCTION = re.compile(r"([\w-]+)\s*\(\)")
_SHELL_WORD = re.compile(r"""\d*>[>&|]?|[;&|()\n]|<+|(?:"[^"]*"|'[^']*'|[^\s;&|()<>"'])+""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_STRING = re.compile(r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|(?:#|//) .*|"([^"\n]*)"|'([^'\n]*)\'''')
_FILE_NAME = re.compile(r"(?<![\w./*%{}$-])[\w./*%{}$-]{0,255}[./][\w*]+")
_ENDING = re.compile(r"\.[a-z]{1,5}")
_IMPORT = re.compile(
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|(?:[\w., \t]|\\\n)+)"
)
_COMPUTES_NAMES = re.compile(
    r"\b(subprocess|child_process|system|popen|import_module|__import__|spec_from_file_location|runpy"
    r"|pkgutil|exec|pytest|discover)\b"
)
_LISTS_FOLDERS = re.compile(
    r"""\b(listdir|scandir|walk|Path|readdirSync)\((["']\.["'])?\)|\bcwd\(\)\.iterdir"""
)
_SHEBANG = re.compile(rf"#!.*\b({'|'.join(kinds.SHELLS)})\b")
# Bytes. A file that is no code and no larger may be a list of other files.
_LIST = 4096
_ASSIGNMENT = re.compile(r"\w+=")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$[\w@*#?]+|\{\w*\}|%s|%(?=\.)")
# A pattern with neither an ending nor a folder is more likely a message.
_TELLING = re.compile(r"\*|[\w.-]+/\S*|\S*\*\S*\.\w+")
_NOT_THE_PROJECTS = ("__pycache__", "node_modules", "site-packages")
# A folder with one of these is an environment, a cache or a store.
_MARKERS = frozenset(["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "staging.lock"])
_FINDS_ITS_OWN = ("unittest", "compileall")

Command = tuple[str, ...]


@attrs.frozen
class Script:
    """What may be a command, a file's name or a module in a text, found with no real parser."""

    commands: tuple[Command, ...] = ()
    names: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    # Whether it may run code that it does not name.
    is_open: bool = False


Parse = Callable[[str, bytes], Script]


class Certainty(enum.IntEnum):
    """How surely a file is read."""

    # In the folder of a program that may look for anything there, as a test runner does.
    NEAR = 1
    # In a folder that is named, or matched by a pattern.
    WITHIN = 2
    NAMED = 3


class PossibleInputs:
    """Collects in `found` the files that the commands added to it may read."""

    def __init__(self, root: str, most: int) -> None:
        """A folder is listed no further than to `most` files."""
        self.root, self.contents = root, Contents()
        self.found: dict[str, Certainty] = {}
        self.is_cut = False
        # Those in which every file counts as found.
        self.folders: dict[str, Certainty] = {}
        self._most = most
        self._waiting: list[tuple[str, Parse, tuple[str, ...]]] = []
        self._followed: set[tuple[str, Parse]] = set()
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._trees: dict[str, list[str]] = {}

    def add_command(self, command: str | Sequence[str], cwd: str, more: Iterable[str] = ()) -> None:
        """A `str` is a shell's command line. `more` are the folders with programs and modules."""
        script = _parse_shell(command) if isinstance(command, str) else Script((tuple(command),))
        self._add(script, (cwd, *(os.path.join(cwd, each) for each in more)))
        self._follow_all()

    def add_file(self, path: str, cwd: str) -> None:
        self._file(path, Certainty.NAMED, (cwd,), _parse_file)
        self._follow_all()

    def add_folder(self, folder: str, how: Certainty) -> None:
        if how > self.folders.get(folder, 0) and folder != "/":
            self.folders[folder] = how
            for path in self._tree(folder):
                if how is Certainty.WITHIN or not kinds.is_prose(path):
                    self._note(path, how)

    def _follow_all(self) -> None:
        while self._waiting:
            path, parse, bases = self._waiting.pop()
            status = status_of(path)
            if status and status.st_size <= LARGEST_UNNAMED:
                script = self.contents.made_from(path, status, parse) or Script()
                self._add(script, tuple(dict.fromkeys([*bases, *self._folders_of(path)])), path)

    def _folders_of(self, path: str) -> Iterator[str]:
        yield (folder := os.path.dirname(path))
        while folder.startswith(f"{self.root}/"):
            yield (folder := os.path.dirname(folder))

    def _add(self, script: Script, bases: tuple[str, ...], path: str = "") -> None:
        for command in script.commands:
            bases = self._command(command, bases)
        for name in script.names:
            self._name(name, bases, _parse_file)
            # As in `require("./lib")`.
            if path and name.startswith("."):
                self._name(name + os.path.splitext(path)[1], bases, _parse_file)
        for module in script.modules:
            self._module(module, bases)
        if script.is_open:
            self._near(bases)

    def _command(self, words: Command, bases: tuple[str, ...]) -> tuple[str, ...]:
        """Adds one command. Gives the folders for the commands after it, the working one first."""
        is_prefixed = False
        while words and (
            words[0] in kinds.PREFIXES
            or _ASSIGNMENT.match(words[0])
            or (is_prefixed and words[0][:1] in "-0123456789")
        ):
            name, _, value = words[0].partition("=")
            if name.endswith("PATH"):
                bases += tuple(os.path.join(bases[0], each) for each in value.split(":"))
            else:
                self._name(value, bases, _parse_file)
            words, is_prefixed = words[1:], True
        if not words:
            return bases
        program, arguments = os.path.basename(words[0]), words[1:]
        if program in ("cd", "pushd"):
            folder = os.path.normpath(os.path.join(bases[0], *arguments[-1:]))
            return (folder, *bases) if os.path.isdir(folder) else bases
        parse: Parse | None = _parse_file
        if self._name(words[0], bases, parse, files_only=True):
            pass
        elif program in kinds.BLIND:
            return bases
        elif program in kinds.PLAIN:
            parse = None
        elif program in (*kinds.SHELLS, ".", "source") or kinds.INTERPRETER.fullmatch(program):
            arguments = self._interpreter(program, arguments, bases)
        else:
            self._near(bases)
            folders = [os.path.join(bases[0], each) for each in arguments]
            bases += tuple(os.path.normpath(each) for each in folders if os.path.isdir(each))
            arguments += kinds.OWN_FILES.get(program, ())
        for argument in arguments:
            for name in {argument, argument.rpartition("=")[2].lstrip("@").partition("::")[0]}:
                self._name(name, bases, parse or (None if kinds.is_code(name) else _parse_file))
        return bases

    def _interpreter(self, program: str, arguments: Command, bases: tuple[str, ...]) -> Command:
        """Adds the script of a shell or an interpreter. Gives the arguments that are left."""
        is_shell = not kinds.INTERPRETER.fullmatch(program)
        for at, word in enumerate(arguments):
            value, rest = "".join(arguments[at + 1 : at + 2]), arguments[at + 2 :]
            if re.fullmatch(r"-[a-zA-Z]*c" if is_shell else r"-[a-zA-Z]?[ce]", word):
                self._add(_parse_shell(value) if is_shell else _parse_code(value), bases)
                return rest
            if re.fullmatch(r"-[a-zA-Z]?m", word) and not is_shell:
                is_own = self._module(f"{value}.__main__", bases)
                if (
                    not (is_own or value.partition(".")[0] in sys.stdlib_module_names)
                    or value in _FINDS_ITS_OWN
                ):
                    self._near(bases)
                return rest
            parse = _parse_shell_file if is_shell else _parse_code_file
            if self._name(word, bases, parse, files_only=True):
                return arguments[at + 1 :]
        # Its script comes from a pipe or a variable, or is missing or installed.
        if not {"-V", "-v", "--version"}.intersection(arguments):
            self._near(bases)
        return arguments

    def _module(self, module: str, bases: tuple[str, ...]) -> bool:
        is_found, parts = False, module.split(".")
        for base in (*bases, f"{self.root}/src"):
            for part in parts:
                names = self._listing(base)
                if f"{part}.py" in names:
                    is_found |= self._file(f"{base}/{part}.py", Certainty.NAMED, bases, _parse_file)
                if part not in names:
                    break
                base = f"{base}/{part}"
                is_found |= self._file(f"{base}/__init__.py", Certainty.NAMED, bases, _parse_file)
        return is_found

    def _near(self, bases: tuple[str, ...]) -> None:
        cwd, root = os.path.join(bases[0], ""), os.path.join(self.root, "")
        if is_data(cwd, self.root) and not root.startswith(cwd):
            self.add_folder(bases[0], Certainty.NEAR)
        if cwd.startswith(root):
            self.add_folder(self.root, Certainty.NEAR)

    def _name(self, name: str, bases: tuple[str, ...], parse: Parse | None, files_only: bool = False) -> bool:
        """Adds whatever `name` may stand for. Gives whether that was a file."""
        if (plain := _VARIABLE.sub("*", name)) != name:
            # What a variable holds was named where it was set, or is a folder.
            name = plain.removeprefix("*/") if plain.strip("*") else ""
        name, is_found = os.path.normpath(name), False
        if "*" in name or "?" in name:
            return bool(_TELLING.fullmatch(name)) and self._pattern(name, bases, parse)
        first = name.partition("/")[0]
        for base in bases[:1] if first in ("", ".") else bases:
            if first in ("", "..") or first in self._listing(base):
                path = os.path.normpath(os.path.join(base, name))
                if self._file(path, Certainty.NAMED, bases, parse):
                    is_found = True
                elif not files_only and path.startswith(f"{self.root}/") and os.path.isdir(path):
                    self.add_folder(path, Certainty.WITHIN)
        return is_found

    def _pattern(self, pattern: str, bases: tuple[str, ...], parse: Parse | None) -> bool:
        fixed, is_found = os.path.dirname(re.split(r"[*?]", pattern)[0]), False
        for base in bases:
            folder = os.path.normpath(os.path.join(base, fixed))
            if f"{folder}/".startswith(f"{self.root}/"):
                whole = os.path.normpath(os.path.join(base, pattern.replace("**/", "")))
                for path in fnmatch.filter(self._tree(folder), whole):
                    is_found |= self._file(
                        path, Certainty.WITHIN, bases, parse if kinds.is_code(path) else None
                    )
        return is_found

    def _file(self, path: str, how: Certainty, bases: tuple[str, ...], parse: Parse | None) -> bool:
        if path not in self.found and not (status_of(path) and is_data(path, self.root)):
            return False
        if self._note(path, how) and parse and (path, parse) not in self._followed:
            self._followed.add((path, parse))
            self._waiting.append((path, parse, bases))
        return True

    def _note(self, path: str, how: Certainty) -> bool:
        if kinds.holds_credentials(path) or kinds.is_database(path) or "\n" in path:
            return False
        self.found[path] = max(how, self.found.get(path, how))
        return True

    def _listing(self, folder: str) -> dict[str, os.DirEntry[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
                self._listings[folder] = {entry.name: entry for entry in entries}
        return self._listings[folder]

    def _tree(self, top: str) -> list[str]:
        """The files under `top`, the shallowest first."""
        if top not in self._trees:
            files, folders = self._trees.setdefault(top, []), [top]
            for folder in folders:
                entries = self._listing(folder)
                for name in sorted(entries) if folder == top or _MARKERS.isdisjoint(entries) else ():
                    if len(files) + len(folders) > self._most:
                        self.is_cut = True
                        return files
                    if not entries[name].is_dir(follow_symlinks=False):
                        files += [] if kinds.is_output(name) else [f"{folder}/{name}"]
                    elif not (name.startswith(".") or name in _NOT_THE_PROJECTS):
                        folders.append(f"{folder}/{name}")
        return self._trees[top]


def _parse_file(path: str, data: bytes) -> Script:
    text = "" if b"\0" in data else data.decode(errors="replace")
    if kinds.is_shell_script(path) or _SHEBANG.match(text):
        return _parse_shell(text)
    if kinds.is_code(path) or text.startswith("#!"):
        return _parse_code(text)
    is_list = len(text) <= _LIST and not kinds.is_prose(path)
    return Script(names=tuple(_FILE_NAME.findall(text)) if is_list else ())


def _parse_shell_file(path: str, data: bytes) -> Script:
    return _parse_shell(data.decode(errors="replace"))


def _parse_code_file(path: str, data: bytes) -> Script:
    return _parse_code(data.decode(errors="replace"))


def _parse_shell(text: str) -> Script:
    """Parses a shell script. A file that is only written to is left out."""
    inner: list[str] = []

    def take_out(found: re.Match[str]) -> str:
        inner.append(found[1] or found[2] or "")
        return "${_}"

    text, count = _COMMENT.sub(r"\1", text.replace("\\\n", " ")), 1
    while count:
        text, count = _SUBSTITUTION.subn(take_out, text)
    functions = set(_FUNCTION.findall(text))
    commands: list[list[str]] = [[]]
    words = iter(_SHELL_WORD.findall("\n".join([text, *inner])))
    for word in words:
        if word in ";&|()\n":
            commands.append([])
        elif word.lstrip("0123456789").startswith(">"):
            next(words, None)
        elif word.startswith("<"):
            commands.insert(-1, ["cat", _unquoted(next(words, ""))])
        else:
            # Its body is among the other commands.
            commands[-1].append("cat" if word in functions and not commands[-1] else _unquoted(word))
    return Script(commands=tuple(dict.fromkeys(map(tuple, filter(None, commands)))))


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda found: found[1] or found[2] or "", word)


def _parse_code(text: str) -> Script:
    names = ["*"] if _LISTS_FOLDERS.search(text) else []
    for found in _STRING.finditer(text):
        if (string := found[1] or found[2]) and string.strip("*./"):
            # As in `name + ".csv"`.
            names += [f"*{string}"] if _ENDING.fullmatch(string) else []
            names += (
                [string, *_FILE_NAME.findall(string)] if len(string) < 256 else _FILE_NAME.findall(string)
            )
    return Script(
        names=tuple(dict.fromkeys(names)),
        modules=tuple(dict.fromkeys(_imported(text))),
        is_open=bool(_COMPUTES_NAMES.search(text)),
    )


def _imported(text: str) -> Iterator[str]:
    for package, names in _IMPORT.findall(text):
        for name in re.findall(r"[\w.]+", names):
            yield f"{package}.{name}".lstrip(".")
