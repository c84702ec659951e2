"""Puts the hooks in place, once a process. Outside a run each one calls straight through."""

import _thread
import functools

from redrive.adapters.http import httpx_transport
from redrive.adapters.stdlib import ambient, clocks, entropy, environment, imports, leaks
from redrive.scheduler.rebinding import rebind
from redrive.scheduler.runtimes import runtimes

_AFTER_IMPORT = {"httpx": httpx_transport.patch, "httpx2": httpx_transport.patch, **runtimes.AFTER_IMPORT}
_installing = _thread.allocate_lock()


def install() -> None:
    with _installing:
        _install_once()


@functools.cache
def _install_once() -> None:
    rebind([*runtimes.install(), *clocks.replacements(), *entropy.replacements()])
    environment.install()
    ambient.install()
    leaks.install()
    imports.install(_AFTER_IMPORT)
