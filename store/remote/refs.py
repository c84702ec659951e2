"""Opens a bundle by its path or its URL. One at a URL is downloaded once, by a process of its own."""

import os
import re
import urllib.parse
from typing import TypeVar

from redrive.store.bundle import open_bundle
from redrive.store.log import Log
from redrive.store.remote.download import Remote

_Ref = TypeVar("_Ref", bound=str | os.PathLike[str])


def is_url(ref: object) -> bool:
    return isinstance(ref, str) and "://" in ref


def local_path(ref: str) -> str | None:
    """What it names on this machine, if it is a path or a file URL."""
    if not is_url(ref):
        return ref
    if not ref.lower().startswith("file://"):
        return None
    return urllib.parse.unquote(re.sub("^localhost/", "/", ref[len("file://") :]), errors="surrogateescape")


def located(ref: _Ref) -> _Ref | str:
    """A file URL becomes a path, and any other a `Remote`, which is safe to print."""
    if not isinstance(ref, str) or not is_url(ref):
        return ref
    if (path := local_path(ref)) is not None:
        return os.path.abspath(path)
    return ref if isinstance(ref, Remote) else Remote(ref)


def open_anywhere(ref: str | os.PathLike[str]) -> Log:
    place = located(ref)
    return place.open() if isinstance(place, Remote) else open_bundle(place)
