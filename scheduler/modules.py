"""Facts about the modules and distributions that are installed, found without importing them."""

import contextlib
import functools
import importlib.util
import os
import site
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

# Each ends in a separator, and is spelled as Python spells it, with no link resolved.
LIBRARY_FOLDERS = tuple(
    os.path.join(each, "") for each in (*site.getsitepackages(), os.path.dirname(os.__file__))
)
PYTHON_PREFIXES = tuple({os.path.join(each, "") for each in (sys.prefix, sys.base_prefix)})


def imported(name: str) -> Any:
    """The module, or None unless it is fully imported: it is in `sys.modules` from the start of that."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


def file_of(module: str) -> str | None:
    """Where on `sys.path` the module would be imported from, found without running its packages."""
    folders, file = sys.path, None
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, folders)):
            return None
        folders, file = list(spec.submodule_search_locations or ()), spec.origin
    return file


def installed_file(module: str) -> str | None:
    """Where the top level of `module` would be imported from, by any finder, without running it."""
    with contextlib.suppress(ValueError):
        if spec := importlib.util.find_spec(module.partition(".")[0]):
            # A built-in or frozen module has no file, and counts as the standard library does.
            return spec.origin if spec.has_location or spec.origin is None else os.__file__
    return None


def source_text(file: str) -> str | None:
    """A source file's text, decoded as Python would, or None if it cannot be read."""
    try:
        return importlib.util.decode_source(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


@functools.cache
def installed_versions() -> dict[str, str]:
    return {name: version for folder in reversed(sys.path) for name, version in versions_in(folder).items()}


@functools.cache
def versions_in(folder: str) -> dict[str, str]:
    """Versions by distribution, from folders' names: opening the metadata takes a hundred times as long."""
    return {name.lower(): version for name, version, _ in _distributions(folder)}


def _distributions(folder: str) -> Iterator[tuple[str, str, str]]:
    with contextlib.suppress(OSError):
        for entry in sorted(os.listdir(folder or ".")):
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").partition("-")
                yield name, version, os.path.join(folder, entry)


@functools.cache
def owners_in(folder: str) -> dict[str, set[str]]:
    """For each package or module that was installed in this folder, the distributions that brought it."""
    owners: dict[str, set[str]] = {}
    for name, _, metadata in _distributions(folder):
        with (
            contextlib.suppress(OSError),
            open(f"{metadata}/RECORD", encoding="utf-8", errors="replace") as file,
        ):
            for line in file:
                owners.setdefault(line.partition(",")[0].partition("/")[0], set()).add(name.lower())
    # Commands, which are no package.
    owners.pop("bin", None)
    return owners


def is_checkout_of(library: str, file: str) -> bool:
    """Whether the library was installed with `pip install -e`, from a folder that holds this file."""
    if library not in installed_versions():
        return False
    import importlib.metadata
    import json
    import urllib.parse

    texts = (each.read_text("direct_url.json") for each in importlib.metadata.distributions(name=library))
    origins = (json.loads(text) for text in texts if text)
    urls = (each["url"] for each in origins if each.get("dir_info", {}).get("editable"))
    folders = (os.path.realpath(urllib.parse.unquote(urllib.parse.urlsplit(url).path)) for url in urls)
    return any(os.path.realpath(file).startswith(os.path.join(folder, "")) for folder in folders)
