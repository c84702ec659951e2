"""Classifies files and programs by their names."""

import functools
import os
import re


def _one_of(names: str) -> frozenset[str]:
    return frozenset(names.split())


SHELLS = _one_of("sh bash dash zsh ksh")
INTERPRETER = re.compile(r"(python|pypy|perl|ruby|node|php|lua|Rscript)[\d.]*")
# Each is followed by another command.
PREFIXES = _one_of(
    "if then elif else while until do ! { exec command env time nice nohup sudo timeout stdbuf"
)
# These read no file's content.
BLIND = _one_of(
    "echo printf true false : exit return sleep date pwd uname hostname whoami id ls mkdir rmdir rm touch "
    "chmod kill seq yes basename dirname realpath readlink which type printenv set unset shift wait read "
    "fi done esac } break continue expr mktemp tee df du ps nproc ping umask tty"
)
# These read only the files that they are given. What git says of the others is the world's state.
PLAIN = _one_of(
    "cat head tail wc sort uniq cut tr grep egrep fgrep sed awk diff cmp cp mv ln tar gzip gunzip zip unzip "
    "md5sum sha1sum sha256sum base64 od xxd jq paste tac rev stat file test [ [[ for case export local "
    "curl wget git sqlite3 psql"
)
# Programs that look for a script by its name.
OWN_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}

_SHELL_SCRIPT = re.compile(r".*\.(sh|bash|zsh|mk)|(GNU)?[Mm]akefile|justfile")
_PROGRAM = re.compile(
    r".*\.(py[ix]?|[cm]?[jt]sx?|rb|p[lm]|php|lua|R|[ch](c|pp|xx)?|go|rs|java|kt|scala|cs|swift|awk|sql|bats)"
)
_SETTINGS = re.compile(
    r".*\.(ini|cfg|cmake|gradle)|(pyproject|Cargo|\.?ruff)\.toml|(package|tsconfig)\.json|go\.mod|pom\.xml"
    r"|CMakeLists\.txt|\.\w+rc(\.\w+)?|\.flake8"
)
_PROSE = re.compile(r".*\.(md|rst|adoc)|README.*|LICENSE.*")
_CREDENTIALS = re.compile(
    r"(?i)(^|\.)env(\.|$)|secret|token|passw|credential|netrc|pgpass|(^|[._])key|\.pem$"
)
_OUTPUT = re.compile(r".*\.(pyc|o|log|redrive|lock|pid)")
_DATABASE = re.compile(r".*(\.(db|sqlite3?|duckdb|mdb)|-(wal|shm|journal))")
_TEST = re.compile(r"(?i)(^|[/._-])(conftest|tests?|spec)([/._-]|$)")
# For what is asked of every file of a project, each time that a process starts.
_cached = functools.lru_cache(8192)


def is_shell_script(path: str) -> bool:
    return bool(_SHELL_SCRIPT.fullmatch(os.path.basename(path)))


def is_code(path: str) -> bool:
    """Whether it is a program's source, or the settings of a tool that builds or tests one."""
    name = os.path.basename(path)
    return any(kind.fullmatch(name) for kind in (_PROGRAM, _SHELL_SCRIPT, _SETTINGS))


def is_found_unasked(path: str) -> bool:
    """Whether a program finds it without being given its name, as with tests and settings."""
    return bool(_SETTINGS.fullmatch(os.path.basename(path)) or (_TEST.search(path) and is_code(path)))


@_cached
def is_prose(path: str) -> bool:
    return bool(_PROSE.fullmatch(os.path.basename(path)))


@_cached
def holds_credentials(path: str) -> bool:
    """Such a file is left out: a new key is no change, and a digest would let a password be guessed."""
    return bool(_CREDENTIALS.search(os.path.basename(path))) and not is_code(path)


@_cached
def is_output(name: str) -> bool:
    return bool(_OUTPUT.fullmatch(name))


@_cached
def is_database(path: str) -> bool:
    """Such a file is left out: it is the world's state, for which the recording stands in."""
    return bool(_DATABASE.fullmatch(path))
