"""Which libraries this process has patched, and which adapters did not fit the installed version."""

from typing import Any, Protocol

import attrs

from redrive.scheduler.installed import version_of
from redrive.scheduler.patching import Adapter, DoesNotFit, Patch


@attrs.frozen
class Misfit:
    """An adapter that changed nothing, since its library is not as it expects."""

    library: str
    version: str
    reason: str

    def __str__(self) -> str:
        return f"redrive does not fit {f'{self.library} {self.version}'.rstrip()} ({self.reason})"

    @property
    def fix(self) -> str:
        return f"use a version of {self.library} that docs/versions.md lists, or a newer redrive"


class Listener(Protocol):
    def does_not_fit(self, misfit: Misfit) -> None: ...


_patched: dict[str, str] = {}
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
    """Applies the adapters that wait for this module, which has been loaded. Says whether all of them fit."""
    fits = True
    for adapter, library in list(_waiting.get(name, {}).items()):
        if (version := version_of(library, name, module)) is None:
            continue
        # Two threads may come upon it as the hook goes in.
        if _adapted.setdefault((id(module), adapter), token := [module]) is not token:
            fits &= library not in misfits
            continue
        if isinstance(planned := plan(library, version, adapter, module), Patch):
            apply(planned)
            continue
        fits, misfit = False, misfits.setdefault(library, planned)
        for listener in list(listeners):
            listener.does_not_fit(misfit)
    return fits


def plan(library: str, version: str, adapter: Adapter, module: Any) -> Patch | Misfit:
    """Changes nothing."""
    patch = Patch(library, version)
    try:
        adapter(module, patch)
    except Exception as error:
        # Whatever an unknown version makes of the planning, the program must go on.
        reason = str(error) if isinstance(error, DoesNotFit) else f"{type(error).__name__}: {error}"
        return Misfit(library, version, reason)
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
