"""`redrive.asgi` and `redrive.wsgi`."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack, cast

from redrive._hosting import asgi as live_asgi
from redrive._hosting import watching
from redrive._hosting import wsgi as live_wsgi
from redrive._hosting.options import Keywords, Selection
from redrive._hosting.service import Service
from redrive._settings import is_disabled
from redrive.engine.run import isolation
from redrive.scheduler.task import here

App = TypeVar("App", bound=Callable[..., Any])


def asgi(app: App, **options: Unpack[Keywords]) -> App:
    """Gives an app that records each request and websocket of `app` as a run, and its lifespan as a start-up.

    `sample` is the share of requests to record, and with `keep="failed"` only the runs that fail are stored.
    `skip` has globs of paths to leave out. `tag_headers` and `tag_paths` take tags from each request. The
    other options are those of `record`.
    """
    return _wrapped(live_asgi.Recorded, app, options)


def wsgi(app: App, **options: Unpack[Keywords]) -> App:
    """`asgi`, for a WSGI app."""
    return _wrapped(live_wsgi.Recorded, app, options)


def _wrapped(wrapper: Callable[[Any, Service], Any], app: App, options: Keywords) -> App:
    if not callable(app):
        raise TypeError(f"redrive needs the app itself, not {app!r}.")
    Selection.of(options)
    # Under `serve` or `record`, the command's options hold.
    if here.task or watching.is_active or isolation.is_sealed() or is_disabled():
        return app
    return cast(App, wrapper(app, Service(options)))
