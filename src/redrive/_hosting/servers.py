"""Hooks each server where it loads its app, to record the import and to wrap what that gives.

The engine is loaded only once an app is: a server's supervisor never needs it.
"""

from __future__ import annotations

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redrive._hosting import watching

if TYPE_CHECKING:
    from redrive._hosting.service import Service


def hook(name: str, module: Any) -> None:
    try:
        globals()[f"_{name}"](module)
    except AttributeError as error:
        print(
            f"redrive: nothing is recorded through this version of {module.__name__}: {error}",
            file=sys.stderr,
        )


def _replace(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Decorates a function that is to take another's place, and is passed that first."""

    def decorate(new: Callable[..., Any]) -> None:
        old = getattr(owner, name)
        setattr(owner, name, functools.wraps(old)(lambda *args, **kwargs: new(old, *args, **kwargs)))

    return decorate


def _given() -> dict[str, Any]:
    return dict(json.loads(os.environ[watching.VARIABLE]))


def _new_service() -> Service:
    from redrive._hosting.service import Service
    from redrive.engine.run.diagnostics import keep_warnings_on_stderr

    keep_warnings_on_stderr()
    given = _given()
    return Service(given["options"], **given.get("whole", {}))


def _is_in_a_run() -> bool:
    tasks = sys.modules.get("redrive.scheduler.task")
    return bool(tasks and tasks.here.task)


def _wrapped(app: Any, service: Service | None = None, protocol: str | None = None) -> Any:
    from redrive._hosting import asgi, wsgi

    if isinstance(app, asgi.Recorded | wsgi.Recorded) or _is_in_a_run():
        return app
    is_async = any(map(inspect.iscoroutinefunction, (app, type(app).__call__)))
    protocol, service = protocol or ("asgi" if is_async else "wsgi"), service or _new_service()
    if service.entry:
        service.entry["hosted"]["protocol"] = protocol
    return (asgi if protocol == "asgi" else wsgi).Recorded(app, service)


def _named(module: str, expression: str) -> Service:
    """`expression` is a name, or a call of a factory."""
    name, bracket, rest = expression.strip().partition("(")
    service = _new_service()
    service.name_app("asgi", module, name.strip(), rest.removesuffix(")") if bracket else None)
    return service


def _loaded(module: str, expression: str, load: Callable[[], Any], protocol: str | None = None) -> Any:
    if _is_in_a_run():
        return load()
    service = _named(module, expression)
    return _wrapped(service.record_import(load), service, protocol)


def _is_factory(found: Any) -> bool:
    """uvicorn takes whatever it can call with no arguments for one."""
    try:
        inspect.signature(found).bind()
    except (TypeError, ValueError):
        return False
    return inspect.isfunction(found) and not inspect.iscoroutinefunction(found)


def _uvicorn(module: Any) -> None:
    importing = module.import_from_string

    def take_over(config: Any) -> None:
        from redrive._hosting import asgi, whole_server, wsgi

        app, protocol = config.app, {"wsgi": "wsgi", "asgi3": "asgi"}.get(config.interface)
        if _is_in_a_run() or isinstance(app, asgi.Recorded | wsgi.Recorded | whole_server.Recorded):
            return
        if not isinstance(app, str):
            config.app = app if config.factory or _is_factory(app) else _wrapped(app, None, protocol)
            return
        name, _, attribute = app.partition(":")
        is_factory, service = config.factory, _named(name, attribute + "()" * config.factory)

        def load() -> Any:
            found = importing(app)
            if not (is_factory or _is_factory(found)):
                return found
            assert service.entry
            service.entry["hosted"]["call"] = ""
            return found()

        if "whole" in _given():
            config.app, config.lifespan = whole_server.Recorded(load, service, _say_recorded), "on"
        else:
            try:
                config.app = _wrapped(service.record_import(load), service, protocol)
            except module.ImportFromStringError:
                # uvicorn will meet the same, and has the words for it.
                return
        config.factory = False

    for method in ("load", *["load_app"] * hasattr(module.Config, "load_app")):

        @_replace(module.Config, method)
        def loading(old: Any, config: Any) -> Any:
            take_over(config)
            return old(config)


def _say_recorded(run: Any) -> None:
    from redrive._describe.closing_words import closing_words

    print(f"redrive: {closing_words(run, _given()['store_as_given'], 'recorded')}", file=sys.stderr)


def _hypercorn(module: Any) -> None:
    @_replace(module, "load_application")
    def loading(old: Any, path: str, *args: Any) -> Any:
        *mode, place, expression = path.split(":", 2) if ":" in path else (path, "app")
        # As hypercorn is about to, so that the module's file is known.
        sys.path.insert(0, os.path.dirname(file := os.path.realpath(place)))
        name = os.path.basename(file).removesuffix(".py" * os.path.isfile(file))
        wrappers: list[Any] = []
        app = _loaded(name, expression, lambda: wrappers.append(old(path, *args)) or wrappers[0].app, *mode)  # type: ignore[func-returns-value]
        wrappers[0].app = app
        return wrappers[0]

    @_replace(module, "wrap_app")
    def wrapping(old: Any, app: Any, size: int, mode: str | None) -> Any:
        is_being_loaded = sys._getframe(2).f_globals is vars(module)
        return old(app if is_being_loaded else _wrapped(app, None, mode), size, mode)


def _gunicorn(module: Any) -> None:
    @_replace(module, "import_app")
    def loading(old: Any, uri: str) -> Any:
        name, _, expression = uri.partition(":")
        return _loaded(name, expression or "application", lambda: old(uri))


def _werkzeug(module: Any) -> None:
    @_replace(module, "run_simple")
    def running(old: Any, hostname: str, port: int, application: Any, *args: Any, **kwargs: Any) -> Any:
        is_from_flasks_command = sys._getframe(2).f_globals.get("__name__") == "flask.cli"
        return old(
            hostname, port, application if is_from_flasks_command else _wrapped(application), *args, **kwargs
        )


def _flask(module: Any) -> None:
    """`flask run` searches for the app, so its name is known only afterwards."""

    @_replace(module, "locate_app")
    def locating(old: Any, name: str, expression: str | None, *args: Any, **kwargs: Any) -> Any:
        context = sys.modules["click"].get_current_context(silent=True)
        if _is_in_a_run() or (context and context.info_name != "run"):
            return old(name, expression, *args, **kwargs)
        service = _named(name, expression or "app")
        if app := service.record_import(lambda: old(name, expression, *args, **kwargs)):
            names = vars(sys.modules[name])
            held = [each for each in names if names[each] is app]
            if not (expression and "(" in expression):
                factory = expression or next(
                    each for each in ("create_app", "make_app", "app") if each in names
                )
                service.name_app("wsgi", name, held[0] if held else factory, None if held else "")
            app.wsgi_app = _wrapped(app.wsgi_app, service, "wsgi")
        return app


def _django(module: Any) -> None:
    """`runserver`. Its settings and models were imported before the app, and so are in no run."""

    @_replace(module, "get_internal_wsgi_application")
    def loading(old: Any) -> Any:
        name, _, attribute = (sys.modules["django.conf"].settings.WSGI_APPLICATION or "").rpartition(".")
        return _loaded(name, attribute, old, "wsgi") if name else old()


_celerys = functools.cache(_new_service)


def _celery_loader(module: Any) -> None:
    @_replace(module, "find_app")
    def finding(old: Any, spec: str, *args: Any, **kwargs: Any) -> Any:
        if _is_in_a_run() or "worker" not in sys.argv:
            return old(spec, *args, **kwargs)
        # As Celery does for the length of the import.
        sys.path.insert(0, os.getcwd())
        (service := _celerys()).name_app("celery", spec.partition(":")[0], spec.partition(":")[2])
        app = service.record_import(lambda: old(spec, *args, **kwargs))
        # Celery searches for the app, so it is named when it is first used.
        service.entry = None
        return app


def _celery_tracer(module: Any) -> None:
    @_replace(module, "build_tracer")
    def building(old: Any, name: str, task: Any, *args: Any, **kwargs: Any) -> Any:
        if not (kwargs.get("eager") or name.startswith("celery.")):
            from redrive._hosting import celery

            celery.record_tasks(task, _celerys(), is_called=module.task_has_custom(task, "__call__"))
        return old(name, task, *args, **kwargs)
