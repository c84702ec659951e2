"""Which libraries this process has patched, and which adapters did not fit the installed version."""

import platform
import weakref
from typing import Any, Protocol

import attrs

from redrive.scheduler.modules import installed_versions
from redrive.scheduler.patching import Adapter, DoesNotFit, Patch, call_adapter

PYTHON = "Python"


@attrs.frozen
class Misfit:
    """An adapter that changed nothing, since its library is not as it expects."""

    library: str
    version: str
    reason: str

    def __str__(self) -> str:
        return f"redrive does not fit {f'{self.library} {self.version}'.rstrip()} ({self.reason})"


class Listener(Protocol):
    def does_not_fit(self, misfit: Misfit) -> None: ...


# Versions, by the names that the libraries are installed under.
patched: dict[str, str] = {}
# The first of each library.
misfits: dict[str, Misfit] = {}
private_names: dict[str, set[str]] = {}
# The runs in progress.
listeners: weakref.WeakSet[Listener] = weakref.WeakSet()
# By module: each adapter that waits for it, and its library.
_waiting: dict[str, dict[Adapter, str]] = {}


def when_imported(module: str, library: str, adapter: Adapter) -> None:
    _waiting.setdefault(module, {})[adapter] = library


def awaited_modules() -> list[str]:
    return list(_waiting)


def adapt(name: str, module: Any) -> Misfit | None:
    """Applies the adapters that wait for this module, which has been loaded. Gives the first misfit."""
    found = [apply(library, adapter, module) for adapter, library in list(_waiting.get(name, {}).items())]
    return next(filter(None, found), None)


def apply(library: str, adapter: Adapter, module: Any) -> Misfit | None:
    """Whole, or not at all."""
    patch = Patch(_version_of(library))
    try:
        call_adapter(adapter, module, patch)
    except Exception as error:
        # Whatever an unknown version makes of the planning, the program's import must go on.
        reason = str(error) if isinstance(error, DoesNotFit) else f"{type(error).__name__}: {error}"
        return _note(Misfit(library, patch.version, reason))
    patch.apply()
    for name, inner, is_done in patch.inner:
        if not is_done:
            when_imported(name, library, inner)
    patched[library] = patch.version
    private_names.setdefault(library, set()).update(patch.private_names)
    return None


def _note(misfit: Misfit) -> Misfit:
    misfit = misfits.setdefault(misfit.library, misfit)
    for listener in list(listeners):
        listener.does_not_fit(misfit)
    return misfit


def _version_of(library: str) -> str:
    if library == PYTHON:
        return platform.python_version()
    return installed_versions().get(library.replace("-", "_"), "")
