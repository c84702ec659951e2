"""python-dotenv, which pydantic-settings, environs and many frameworks load their `.env` files with."""

import collections
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from redrive.adapters.stdlib import env_files, environment, paths, unkept
from redrive.adapters.stdlib.paths import Named
from redrive.engine.calls import current_run
from redrive.scheduler.patching import Patch

_VALUES = re.compile(r"dotenv\.(main\.)?dotenv_values")


def _file_of(loader: Any) -> Named | None:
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
        with environment.giving_way():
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
        kept = unkept.in_use(unkept.frame_outside("dotenv"), _VALUES, todays)
        return collections.OrderedDict(
            (name, values[name] if kept is None or name in kept else unkept.unlogged(run, name, today))
            for name, today in todays.items()
        )

    return as_dict


def _editing(edit: Callable[..., Any]) -> Callable[..., Any]:
    """One write, in place of a read and a write of every line."""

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


def adapt(module: Any, patch: Patch) -> None:
    patch.need(module.DotEnv, "dotenv_path", "stream")
    patch.wrap(module.DotEnv, "set_as_environment_variables", _loading)
    patch.wrap(module.DotEnv, "dict", _parsing)
    patch.need_parameters(module.set_key, "value_to_set")
    for name in ("set_key", "unset_key"):
        patch.wrap(module, name, _editing)
