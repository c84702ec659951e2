"""Looking into a library that the program may or may not use."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any


def imported(name: str) -> Any:
    """The module, or None. A thread that is still importing it has put it in `sys.modules` already."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


def file_of(module: str) -> str | None:
    """Where on `sys.path` it would be imported from, found without running its packages."""
    folders, file = sys.path, None
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, folders)):
            return None
        folders, file = list(spec.submodule_search_locations or ()), spec.origin
    return file


@functools.cache
def installed_versions() -> dict[str, str]:
    return {name: version for folder in reversed(sys.path) for name, version in versions_in(folder).items()}


@functools.cache
def versions_in(folder: str) -> dict[str, str]:
    """From the names of their folders: opening each one's metadata takes a hundred times as long."""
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
