"""Picks what may be a file's name out of a script, with no more of a parser than that takes."""

import re
from collections.abc import Iterator

import attrs

from redrive.engine.inputs import kinds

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

Command = tuple[str, ...]


@attrs.frozen
class Script:
    commands: tuple[Command, ...] = ()
    names: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    # Whether it may run code that it does not name.
    is_open: bool = False


def of_file(path: str, data: bytes) -> Script:
    text = "" if b"\0" in data else data.decode(errors="replace")
    if kinds.is_shell_script(path) or _SHEBANG.match(text):
        return of_shell(text)
    if kinds.is_code(path) or text.startswith("#!"):
        return of_code(text)
    is_list = len(text) <= _LIST and not kinds.is_prose(path)
    return Script(names=tuple(_FILE_NAME.findall(text)) if is_list else ())


def of_shell_file(path: str, data: bytes) -> Script:
    return of_shell(data.decode(errors="replace"))


def of_code_file(path: str, data: bytes) -> Script:
    return of_code(data.decode(errors="replace"))


def of_shell(text: str) -> Script:
    """A file that is only written to is left out."""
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


def of_code(text: str) -> Script:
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
