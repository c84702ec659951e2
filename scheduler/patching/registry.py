"""Which libraries this process has patched, and which adapters did not fit the installed version."""

import os
import platform
from typing import Any, Protocol

import attrs

from redrive.scheduler.modules import installed_versions, is_checkout_of, owners_in, versions_in
from redrive.scheduler.origins import installed_as, is_users_file
from redrive.scheduler.patching.patch import Adapter, DoesNotFit, Patch

PYTHON = "Python"


@attrs.frozen
class Misfit:
    """An adapter that changed nothing, since its library is not as it expects."""

    library: str
    version: str
    reason: str
    # Whether what the library does is captured all the same, at a lower layer.
    falls_back: bool = False

    def __str__(self) -> str:
        return f"redrive does not fit {f'{self.library} {self.version}'.rstrip()} ({self.reason})"

    @property
    def fix(self) -> str:
        return f"use a version of {self.library} that docs/limits.md lists, or a newer redrive"

    @property
    def with_fix(self) -> str:
        return f"{self}; {self.fix}"


class Listener(Protocol):
    """A run in progress, which is told when an adapter does not fit."""

    def does_not_fit(self, misfit: Misfit) -> None: ...


_patched: dict[str, str] = {}
# The libraries that reach the world only through something else that is captured, such as sockets.
with_fallback: set[str] = set()
# The first of each library.
misfits: dict[str, Misfit] = {}
private_names: dict[str, set[str]] = {}
# The runs in progress.
listeners: set[Listener] = set()
# By module: each adapter that waits for it, and its library.
_waiting: dict[str, dict[Adapter, str]] = {}
# Holds each module, so that its address is not used again.
_adapted: dict[tuple[int, Adapter], list[Any]] = {}


def when_imported(module: str, library: str, adapter: Adapter) -> None:
    _waiting.setdefault(module, {})[adapter] = library


def awaited_modules(library: str | None = None) -> list[str]:
    return [name for name, adapters in _waiting.copy().items() if library in (None, *adapters.values())]


def adapt(name: str, module: Any) -> bool:
    """Applies the adapters that wait for this module, which has been loaded. Says whether it is captured."""
    fits = True
    for adapter, library in list(_waiting.get(name, {}).items()):
        if (version := version_of(library, name, module)) is None:
            continue
        # Two threads may come upon it as the hook goes in.
        if _adapted.setdefault((id(module), adapter), token := [module]) is not token:
            fits &= library not in misfits or library in with_fallback
            continue
        if isinstance(planned := plan(library, version, adapter, module), Patch):
            apply(planned)
            continue
        misfit = misfits.setdefault(library, planned)
        fits &= misfit.falls_back
        for listener in list(listeners):
            listener.does_not_fit(misfit)
    return fits


def plan(library: str, version: str, adapter: Adapter, module: Any) -> Patch | Misfit:
    """Runs an adapter to learn its changes, or why it does not fit. Changes nothing."""
    patch = Patch(library, version)
    try:
        adapter(module, patch)
    except Exception as error:
        # Whatever an unknown version makes of the planning, the program must go on.
        reason = str(error) if isinstance(error, DoesNotFit) else f"{type(error).__name__}: {error}"
        return Misfit(library, version, reason, library in with_fallback)
    return patch


def apply(*patches: Patch) -> None:
    Patch.apply(*patches)
    for patch in patches:
        for name, adapter in patch.awaited:
            when_imported(name, patch.library, adapter)
        _patched[patch.library] = patch.version
        private_names.setdefault(patch.library, set()).update(patch.private_names)


def patched() -> dict[str, str]:
    """The versions of the libraries whose adapters have all fitted, by the names they are installed under."""
    return {library: version for library, version in _patched.copy().items() if library not in misfits}


def version_of(library: str, name: str, module: Any) -> str | None:
    """The version of the library that this module belongs to, or "" if that is unknown.

    Gives None if the module only has the library's name, as a mock or the user's `agents.py` may.
    """
    if library == PYTHON:
        is_real = _names(module).get("__spec__") and not _is_in_project(module)
        return platform.python_version() if is_real else None
    wanted = library.replace("-", "_")
    places = _places(module)
    if not places or (_is_in_project(module) and not is_checkout_of(wanted, places[0])):
        return None
    # The folder that it was imported from may have another version than the first on the path.
    root, top = places[0], ""
    for _ in range(name.count(".") + 1):
        root, top = os.path.split(root)
    if version := versions_in(root).get(wanted):
        return version
    if owners := owners_in(root).get(top):
        # Another build of it, or a new way to package it, has much the same name: psycopg2-binary.
        kin = (each for each in sorted(owners) if wanted in each or wanted.startswith(each))
        return next((versions_in(root)[each] for each in kin), None)
    return installed_versions().get(wanted, "")


def _names(module: Any) -> dict[str, Any]:
    return dict(getattr(module, "__dict__", {}))


def _places(module: Any) -> list[str]:
    """A package's folders, or a module's file."""
    names = _names(module)
    places = [*names["__path__"]] if "__path__" in names else []
    return [each for each in places or [names.get("__file__")] if isinstance(each, str)]


def _is_in_project(module: Any) -> bool:
    """Whether the module is the user's and is not installed: an adopted library is still patched.

    A folder with no `__init__.py` is a package too, and many projects have one called `mcp`.
    """
    files = [os.path.join(each, "__init__.py") if os.path.isdir(each) else each for each in _places(module)]
    return bool(files) and all(is_users_file(file) and not installed_as(file) for file in files)
