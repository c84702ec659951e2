"""Puts the hooks in place, once a process. Outside a run each one calls straight through."""

import _thread
import functools

from redrive.adapters.stdlib import ambient, clocks, entropy, environment, imports, leaks
from redrive.scheduler.rebinding import rebind
from redrive.scheduler.runtimes import runtimes

# The function that patches each module once it is imported. An adapter is not loaded until then.
_ADAPTERS = {
    "anyio._backends._asyncio": "scheduler.runtimes.anyio_on_asyncio:patch",
    # HTTP clients
    "httpx": "adapters.http.httpx_transport:patch",
    "httpx2": "adapters.http.httpx_transport:patch",
    # Databases and numbers
    # LangChain and LangGraph
    # Other frameworks
}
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
    imports.install(_ADAPTERS)
