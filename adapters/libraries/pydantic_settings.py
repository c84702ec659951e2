"""Adapts pydantic-settings, which copies the environment and each `.env` file.

What a class takes is a read.
"""

import contextlib
import functools
import json
import os
import re
import typing
from collections.abc import Callable
from typing import Any

from redrive.adapters.stdlib.environment import env_files
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.engine.program import process_state
from redrive.engine.run.calls import current_run
from redrive.engine.run.import_reads import current_import
from redrive.engine.run.reads import Kind, read
from redrive.engine.secrets import named_values
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.origins import is_users_class
from redrive.scheduler.patching.patch import DoesNotFit, Patch
from redrive.scheduler.task import here


def _fields(types: list[Any], key: Any) -> list[Any]:
    """The types of what `key` names inside any of `types`, which may be models, unions or containers."""
    found = []
    for each in types:
        if fields := getattr(each, "model_fields", None):
            found += [
                field.annotation for name, field in fields.items() if str(key).lower() in _names(name, field)
            ]
        else:
            found += _fields(list(typing.get_args(each)), key) if typing.get_args(each) else [each]
    return found


def _names(name: str, field: Any) -> set[str]:
    alias = field.validation_alias
    aliases = (getattr(each, "path", [each])[0] for each in getattr(alias, "choices", [alias]))
    return {each.lower() for each in (name, *aliases) if isinstance(each, str)}


def _hidden(secrets: Secrets, value: Any, name: str, types: list[Any]) -> Any:
    """Hides the secrets in a setting.

    It is still a plain string, so a `SecretStr` is known only by its field.
    """
    if isinstance(value, dict):
        return {key: _hidden(secrets, each, str(key), _fields(types, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_hidden(secrets, each, name, types) for each in value]
    is_typed_so = re.search(r"\bSecret(Str|Bytes|\[)", repr(types))
    if isinstance(value, str) and (is_typed_so or named_values.is_secret_variable(name, value)):
        return secrets.hide(value, name)
    return secrets.hide_if_password(value, name) if isinstance(value, str) else value


def _variables(base: Any) -> dict[str, str]:
    """Returns the variables that the user's own settings classes may have read before the run."""
    found: dict[str, str] = {}
    for cls in base.__subclasses__():
        found |= _variables(cls)
        if is_users_class(cls):
            found |= {name: logged for name in os.environ if (logged := _as_logged(cls, name)) is not None}
    return found


def _as_logged(cls: Any, name: str) -> str | None:
    prefix, delimiter = cls.model_config["env_prefix"].lower(), cls.model_config["env_nested_delimiter"]
    first, *rest = name.lower().removeprefix(prefix).split(delimiter or "=")
    has_alias = any(
        field.validation_alias and first in _names("", field) for field in cls.model_fields.values()
    )
    if not (has_alias or name.lower().startswith(prefix)) or not (types := _fields([cls], first)):
        return None
    types, text = functools.reduce(_fields, rest, types), os.environ[name]
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), dict | list):
            return json.dumps(_hidden(Secrets(), value, name, types))
    logged: str = _hidden(Secrets(), text, name, types)
    return logged


def _taken(cls: Any, found: dict[str, Any]) -> dict[str, Any]:
    """Drops the lines of a file that no field is for, if the class will ignore them."""
    validators = cls.__pydantic_decorators__.model_validators.values()
    if cls.model_config.get("extra") != "ignore" or any(each.info.mode != "after" for each in validators):
        return found
    return {key: value for key, value in found.items() if _fields([cls], key)}


def _on_demand(load: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def load_files(source: Any) -> Any:
        given = source.env_file
        files = [given] if isinstance(given, str | os.PathLike) else given
        named = list(map(env_files.captured, files)) if isinstance(files, list | tuple) else []
        if not named or not all(named):
            return load(source)
        names = [each.name for each in named if each]
        together = CapturedPath(", ".join(names), may_be_unlogged=any(map(os.path.isabs, names)))
        return env_files.variables(together, lambda: load(source))

    return load_files


def _from_files(collect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def as_read(source: Any) -> Any:
        if not (run := here.task and current_run()) or not isinstance(source.env_vars, env_files.OnDemand):
            return collect(source)
        cls, real = source.settings_cls, []

        def fetch() -> Any:
            real.append(collect(source))
            return _hidden(run.secrets, _taken(cls, real[0]), "", [cls])

        # Only the fields tell which of today's values are keys.
        run.learn_todays_keys(fetch)
        real.clear()
        logged = read(f"variables for {cls.__qualname__} {source.env_vars.origin}", fetch, kind=Kind.EXACT)
        return real[0] if real else logged

    return as_read


def adapt(module: Any, patch: Patch) -> None:
    source_class = module.EnvSettingsSource
    collect = source_class.__call__
    patch.need(source_class, "settings_cls", "env_prefix")
    patch.need(module.DotEnvSettingsSource, "env_file", "env_vars")
    patch.need(module.BaseSettings, "model_fields")
    if missing := {"env_prefix", "env_nested_delimiter"} - module.BaseSettings.model_config.keys():
        raise DoesNotFit(f"BaseSettings has no setting {min(missing)}")

    def as_read(source: Any) -> Any:
        run, library = here.task and current_run(), current_import()
        if not (run or library) or isinstance(source, module.DotEnvSettingsSource):
            return collect(source)
        name = f"environment for {source.settings_cls.__qualname__} {source.env_prefix}".strip()
        if library:
            return library.setting(
                f"{name} in {source.settings_cls.__module__}",
                lambda: collect(source),
                lambda secrets, found: _hidden(secrets, found, "", [source.settings_cls]),
            )
        assert run
        real: list[Any] = []

        def fetch() -> Any:
            real.append(collect(source))
            return _hidden(run.secrets, real[0], "", [source.settings_cls])

        logged = read(name, fetch, kind=Kind.SETTING)
        return real[0] if real else logged

    patch.wrap(source_class, "__call__", lambda collect: as_read)
    # The outer one may go through every value, and a subclass may replace it and call the inner one.
    for name in ("_load_env_vars", "_read_env_files"):
        patch.wrap(module.DotEnvSettingsSource, name, _on_demand)
    patch.wrap(module.DotEnvSettingsSource, "__call__", _from_files)
    patch.then(process_state.read_unseen.append, lambda: _variables(module.BaseSettings))
