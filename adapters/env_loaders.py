"""The libraries besides python-dotenv and pydantic-settings that load `.env` files."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from redrive.adapters.stdlib import env_files
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import here


def _filling(attribute: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For a method that reads the file of its first argument into a dict of its object."""

    def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
        def fill(owner: Any, *args: Any, **kwargs: Any) -> None:
            path = args[0] if args else kwargs.get(list(inspect.signature(method).parameters)[1])
            if not (file := env_files.captured(path)):
                method(owner, *args, **kwargs)
                return
            held = getattr(owner, attribute, {})
            before = dict(dict.items(held))

            def load() -> dict[str, str]:
                setattr(owner, attribute, dict(before))
                method(owner, *args, **kwargs)
                now = getattr(owner, attribute)
                return {name: now[name] for name in now if name not in before or before[name] != now[name]}

            held = held if isinstance(held, env_files.OnDemand) else env_files.OnDemand(held)
            try:
                held.take(env_files.variables(file, load))
            finally:
                setattr(owner, attribute, held)

        return fill

    return wrap


def adapt_decouple(module: Any, patch: Patch) -> None:
    patch.need(module.RepositoryEnv, "data")
    patch.wrap(module.RepositoryEnv, "__init__", _filling("data"))


def adapt_environs(module: Any, patch: Patch) -> None:
    # Earlier releases call `load_dotenv`.
    if patch.has(module.Env, "_load_dotenv", since="15"):
        patch.need(module.Env, "_environ")
        patch.wrap(module.Env, "_load_dotenv", _filling("_environ"))


def adapt_starlette(module: Any, patch: Patch) -> None:
    def on_demand(parse: Callable[..., Any]) -> Callable[..., Any]:
        def read_file(config: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
            if file := env_files.captured(path):
                return env_files.variables(file, lambda: parse(config, path, *args, **kwargs))
            return parse(config, path, *args, **kwargs)

        return read_file

    patch.wrap(module.Config, "_read_file", on_demand)


def adapt_django(module: Any, patch: Patch) -> None:
    load = patch.get(module.Env, "read_env").__func__
    patch.need_parameters(load, "env_file")

    def read_env(cls: Any, env_file: Any = None, *args: Any, **kwargs: Any) -> Any:
        if env_file is None:
            # It would look beside its caller, which is now this function.
            env_file = os.path.join(os.path.dirname(sys._getframe(1).f_code.co_filename), ".env")
        if here.task and cls.ENVIRON is os.environ and (file := env_files.captured(env_file)):
            return env_files.into_environment(
                file, lambda: load(cls, env_files.todays(env_file), *args, **kwargs)
            )
        return load(cls, env_file, *args, **kwargs)

    patch.set(module.Env, "read_env", classmethod(read_env))
