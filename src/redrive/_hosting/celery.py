"""Gives each task that a Celery worker performs a run of its own."""

import functools
from collections.abc import Callable
from typing import Any

import outcome

from redrive._hosting import naming
from redrive._hosting.service import Request, Service
from redrive._hosting.wsgi import end_when_idle
from redrive.adapters.servers import celery
from redrive.scheduler.task import here
from redrive.store.writing import background

_MARK = "_redrive_recorded"


def record_tasks(task: Any, service: Service, *, is_called: bool) -> None:
    """Wraps what the worker calls: the task itself if `is_called`, and otherwise its `run`."""
    if vars(task).setdefault(_MARK, token := object()) is not token:
        return
    if is_called:
        call = type(task).__call__
        type(task).__call__ = lambda own, /, *args, **kwargs: _perform(
            service, own, functools.partial(call, own), args, kwargs
        )
    else:
        run = task.run
        task.run = functools.wraps(run)(lambda *args, **kwargs: _perform(service, task, run, args, kwargs))
    _commit_at_exit()


@functools.cache
def _commit_at_exit() -> None:
    """A pool's process runs no exit handlers."""
    from celery.signals import worker_process_shutdown

    worker_process_shutdown.connect(lambda **_: background.commit_all(), weak=False)


def _perform(service: Service, task: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    request, call = task.request, functools.partial(function, *args, **kwargs)
    if here.task or request.called_directly or request.is_eager or not service.wants(task.name):
        return call()
    tags = getattr(request, celery.HEADER, None) or (request.headers or {}).get(celery.HEADER)
    logged = Request(
        f"task {task.name}",
        [task.name, list(args), kwargs, celery.context_to_log(request)],
        tags if isinstance(tags, dict) else {},
    )
    if not (
        naming.name_app(service, "celery", [task.app])
        and (begun := service.begin("request", lambda _: logged))
    ):
        return call()
    result = begun.run.within(lambda: outcome.capture(call))
    again = outcome.Error(result.error) if isinstance(result, outcome.Error) else outcome.Value(result.value)
    end_when_idle(service, begun, again.unwrap, [])
    return result.unwrap()
