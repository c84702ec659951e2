"""pydantic-settings copies the whole environment. What a class takes from that copy is one read."""

import contextlib
import functools
import json
import os
import re
import sys
import typing
from typing import Any

from redrive.engine import surroundings
from redrive.engine.calls import current_run
from redrive.engine.project import is_project_file
from redrive.engine.reads import Kind, read
from redrive.engine.secrets import credentials
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.patching import DoesNotFit, Patch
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
    """These are still plain strings, so a `SecretStr` is known only by its field."""
    if isinstance(value, dict):
        return {key: _hidden(secrets, each, str(key), _fields(types, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_hidden(secrets, each, name, types) for each in value]
    is_typed_so = re.search(r"\bSecret(Str|Bytes|\[)", repr(types))
    if isinstance(value, str) and (is_typed_so or credentials.is_secret_variable(name, value)):
        return secrets.hide(value, name)
    return secrets.hide_if_password(value, name) if isinstance(value, str) else value


def _variables(base: Any) -> dict[str, str]:
    """Those that the user's own classes may have read before the run."""
    found: dict[str, str] = {}
    for cls in base.__subclasses__():
        found |= _variables(cls)
        if is_project_file(getattr(sys.modules.get(cls.__module__), "__file__", None)):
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


def adapt(module: Any, patch: Patch) -> None:
    source_class = module.EnvSettingsSource
    collect = source_class.__call__
    patch.need(source_class, "settings_cls", "env_prefix")
    patch.need(module, "DotEnvSettingsSource")
    patch.need(module.BaseSettings, "model_fields")
    if missing := {"env_prefix", "env_nested_delimiter"} - module.BaseSettings.model_config.keys():
        raise DoesNotFit(f"BaseSettings has no setting {min(missing)}")

    def as_read(source: Any) -> Any:
        # A `.env` file is read like any other.
        if not (run := here.task and current_run()) or isinstance(source, module.DotEnvSettingsSource):
            return collect(source)
        real: list[Any] = []

        def fetch() -> Any:
            real.append(collect(source))
            return _hidden(run.secrets, real[0], "", [source.settings_cls])

        name = f"{source.settings_cls.__qualname__} {source.env_prefix}".strip()
        logged = read(f"environment for {name}", fetch, kind=Kind.SETTING)
        return real[0] if real else logged

    patch.wrap(source_class, "__call__", lambda collect: as_read)
    patch.then(surroundings.read_unseen.append, lambda: _variables(module.BaseSettings))
