"""Adapts the `.env` loaders of python-dotenv, python-decouple, environs, Starlette and django-environ."""

import collections
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from redrive.adapters.stdlib.environment import env_files, environ, unlogged_values
from redrive.adapters.stdlib.files import paths
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

_VALUES = re.compile(r"dotenv\.(main\.)?dotenv_values")


def _file_of(loader: Any) -> CapturedPath | None:
    return env_files.captured(loader.dotenv_path or loader.stream)


def _on_todays_file(method: Callable[[Any], Any], loader: Any) -> Callable[[], Any]:
    def load() -> Any:
        loader.stream = env_files.todays(loader.stream)
        return method(loader)

    return load


def _loading(load: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def set_as_environment_variables(loader: Any) -> Any:
        if file := _file_of(loader):
            return env_files.into_environment(file, _on_todays_file(load, loader))
        with environ.giving_way():
            return load(loader)

    return set_as_environment_variables


def _parsing(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def as_dict(loader: Any) -> Any:
        if not (file := _file_of(loader)) or not (run := current_run()):
            return parse(loader)
        values = env_files.variables(file, _on_todays_file(parse, loader))
        if sys._getframe(1).f_code.co_qualname == "DotEnv.get":
            return values
        todays = {name: values.today(name) for name in values}
        kept = unlogged_values.in_use(unlogged_values.frame_outside("dotenv"), _VALUES, todays)
        return collections.OrderedDict(
            (
                name,
                values[name] if kept is None or name in kept else unlogged_values.unlogged(run, name, today),
            )
            for name, today in todays.items()
        )

    return as_dict


def _editing(edit: Callable[..., Any]) -> Callable[..., Any]:
    """Makes an edit of the file one write, in place of a read and a write of every line."""

    def as_call(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(edit).bind(*args, **kwargs).arguments
        path, key, *rest = given.values()
        if not (env_files.captured(path) and (file := paths.to_change(path)) and (run := current_run())):
            return edit(*args, **kwargs)
        if isinstance(value := given.get("value_to_set"), str):
            run.secrets.learn_environment({key: value})
            rest[0] = run.secrets.hide_if_password(value, key)
        done = file.change(edit.__name__, {"args": [key, *rest]}, lambda: edit(*args, **kwargs)[0])
        return (done, key, value) if "value_to_set" in given else (done, key)

    return as_call


def adapt_dotenv(module: Any, patch: Patch) -> None:
    patch.need(module.DotEnv, "dotenv_path", "stream")
    patch.wrap(module.DotEnv, "set_as_environment_variables", _loading)
    patch.wrap(module.DotEnv, "dict", _parsing)
    patch.need_parameters(module.set_key, "value_to_set")
    for name in ("set_key", "unset_key"):
        patch.wrap(module, name, _editing)


def _filling(attribute: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Hooks a method that reads the file of its first argument into a dict of its object."""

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
