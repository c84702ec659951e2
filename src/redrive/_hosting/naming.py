"""Finds the name under which a replay can import an app that was given as an object."""

from collections.abc import Iterable
from typing import Any

from redrive._api import record
from redrive._hosting.service import Service
from redrive.engine.run.project import project_globals


def name_app(service: Service, protocol: str, candidates: Iterable[object]) -> bool:
    """Names the first of them that a global of the project holds, or an attribute of one, or else warns."""
    if service.entry is None:
        for module, name in filter(None, map(_place_of, candidates)):
            service.name_app(protocol, module, name)
            break
        else:
            record.warn_once(
                "requests go unrecorded, since a replay could not import the app: "
                "keep it in a variable at the top of a module, or give the server its import string"
            )
    return service.entry is not None


def _place_of(app: object) -> tuple[str, str] | None:
    found: list[tuple[str, str, Any]] = (
        [each for each in project_globals() if each[0] != "__mp_main__"] if app is not None else []
    )
    for module, name, value in found:
        if value is app:
            return module, name
    # As in Flask's `app.wsgi_app`.
    for module, name, value in found:
        attributes = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
        for attribute, each in list(attributes.items()):
            if each is app:
                return module, f"{name}.{attribute}"
    return None
