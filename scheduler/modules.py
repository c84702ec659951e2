"""Looking into a library that the program may or may not use."""

import contextlib
import functools
import os
import sys
from typing import Any


def imported(name: str) -> Any:
    """The module, or None. A thread that is still importing it has put it in `sys.modules` already."""
    module = sys.modules.get(name)
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


@functools.cache
def installed_versions() -> dict[str, str]:
    """From the names of their folders: opening each one's metadata takes a hundred times as long."""
    found = {}
    for folder in reversed(sys.path):
        with contextlib.suppress(OSError):
            for entry in sorted(os.listdir(folder or ".")):
                if entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").partition("-")
                    found[name.lower()] = version
    return found


def is_checkout_of(library: str, file: str) -> bool:
    """Whether the library was installed with `pip install -e`, from a folder that holds this file."""
    if library.replace("-", "_") not in installed_versions():
        return False
    import importlib.metadata
    import json
    import urllib.parse

    texts = (each.read_text("direct_url.json") for each in importlib.metadata.distributions(name=library))
    origins = (json.loads(text) for text in texts if text)
    urls = (each["url"] for each in origins if each.get("dir_info", {}).get("editable"))
    folders = (os.path.realpath(urllib.parse.unquote(urllib.parse.urlsplit(url).path)) for url in urls)
    return any(os.path.realpath(file).startswith(os.path.join(folder, "")) for folder in folders)
