"""Waits, in each process of `redrive serve`, for a server's module to be imported."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Holds the command's options, as JSON.
VARIABLE = "_REDRIVE_SERVE"
FOLDER = os.path.join(os.path.dirname(__file__), "boot")
# By module: the function of `servers.py` that hooks it.
_HOOKS = {
    "celery.app.trace": "celery_tracer",
    "celery.app.utils": "celery_loader",
    "django.core.servers.basehttp": "django",
    "flask.cli": "flask",
    "gunicorn.util": "gunicorn",
    "hypercorn.utils": "hypercorn",
    "uvicorn.config": "uvicorn",
    "werkzeug.serving": "werkzeug",
}
is_active = False


class _Finder:
    """Finds those modules as the other finders do, and has each hooked once it has run."""

    def __init__(self) -> None:
        self._waiting = dict(_HOOKS)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if (hook := self._waiting.pop(name, None)) is None:
            return None
        spec = importlib.util.find_spec(name)
        # The caller may only be asking whether it is there.
        self._waiting[name] = hook
        if spec and spec.loader:
            loader: Any = spec.loader
            run = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                del loader.exec_module
                run(module)
                importlib.import_module("redrive._hosting.servers").hook(hook, module)

            loader.exec_module = exec_module
        return spec


def begin() -> None:
    global is_active
    if VARIABLE in os.environ:
        is_active = True
        sys.meta_path.insert(0, _Finder())
