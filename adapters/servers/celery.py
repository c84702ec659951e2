"""Adapts Celery. Sending a task and asking for its result are calls, and a worker's task can be an agent."""

import functools
from collections.abc import Callable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.seams import Request
from redrive.adapters.servers import left_behind
from redrive.engine.events.rules import Since
from redrive.engine.program.hosting import Host
from redrive.engine.run import isolation
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.store.codec.sizes import plain_size
from redrive.store.errors import RedriveError

# The header of a task's message that has the tags for its run.
HEADER = "redrive_tags"
_COMPARED = ("args", "kwargs", "countdown", "eta", "queue")


def _is_captured() -> bool:
    return seams.agents_run(Since.HOSTED_APPS) is not None


def _sending(send_task: Any) -> Any:
    def sent(app: Any, name: str, /, *args: Any, **options: Any) -> Any:
        is_captured = _is_captured()
        if (run := current_run()) and run.id:
            tags = run.tags | {"sent_by": run.id}
            options["headers"] = {**(options.get("headers") or {}), HEADER: tags}
        send = functools.partial(send_task, app, name, *args, **options)
        if not is_captured:
            return send()
        given = dict(zip(_COMPARED, args, strict=False)) | options
        compared = {each: given[each] for each in _COMPARED if given.get(each) is not None}
        result_class = options.get("result_cls") or app.AsyncResult
        request = Request("tool", f"celery.send {name}", "write", compared)
        return seams.ask(request, send, lambda result: result.id, result_class)

    return sent


def _about(name: str, effect: Any) -> Callable[..., Request | None]:
    def describe(result: Any, /, *args: Any, **kwargs: Any) -> Request | None:
        return Request("tool", f"celery.{name}", effect, {"id": result.id}) if _is_captured() else None

    return describe


def _adapt_results(module: Any, patch: Patch) -> None:
    result = module.AsyncResult
    seams.capture(patch, result, "_get_task_meta", _about("state", "read"))
    for name, effect in {"get": "read", "wait": "read", "forget": "write", "revoke": "write"}.items():
        seams.capture(patch, result, name, _about(name, effect))
    # It ends a subscription that sending began.
    patch.wrap(
        result, "__del__", lambda drop: lambda own: (seams.as_world(drop) if _is_captured() else drop)(own)
    )


def _adapt_app(module: Any, patch: Patch) -> None:
    patch.wrap(module.Celery, "send_task", _sending)


def adapt(celery: Any, patch: Patch) -> None:
    patch.when_imported("celery.app.base", _adapt_app)
    patch.when_imported("celery.result", _adapt_results)


def context_to_log(request: Any) -> dict[str, Any]:
    """What a task may ask of `self.request`. The text of its arguments is cut short, and may cut a secret."""
    left_out = ("args", "kwargs", "argsrepr", "kwargsrepr", "_children", "_protected", HEADER)
    return {name: each for name, each in vars(request).items() if name not in left_out and plain_size([each])}


def agent_for(host: Host) -> Callable[[], Any]:
    from celery._state import _task_stack
    from celery.app.trace import task_has_custom

    name, args, kwargs, context = host.arguments
    app = host.load()
    with isolation.while_loading():
        app.loader.import_default_modules()
        app.set_current()
        task = app.tasks.get(name)
    if task is None:
        raise RedriveError(f"The Celery app has no task {name}: name its module in the app's `include`.")
    function = task if task_has_custom(task, "__call__") else task.run

    def agent() -> Any:
        _task_stack.push(task)
        task.push_request(**context, args=args, kwargs=kwargs)
        try:
            return function(*args, **kwargs)
        finally:
            left_behind.wait()

    return agent
