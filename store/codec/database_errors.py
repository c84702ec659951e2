"""The errors of PostgreSQL's drivers, which keep what programs read from them in native memory."""

import contextlib
import dataclasses
from typing import Any

from redrive.store.codec import classes


def loggable(error: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """An error's attributes, with the server's report as plain data, and without the login."""
    cls = type(error)
    if classes.derives_from(cls, "psycopg", "Error"):
        # An error of a subclass, or of an unknown version, may lack these.
        with contextlib.suppress(Exception):
            attributes["_info"] = error.__reduce__()[2]["_info"]
        connection = attributes.get("_pgconn")
        if dataclasses.is_dataclass(connection) and not isinstance(connection, type):
            attributes["_pgconn"] = dataclasses.replace(connection, password=b"", info=[])
        elif connection is not None:
            attributes["_pgconn"] = None
    elif classes.derives_from(cls, "psycopg2", "Error"):
        attributes.pop("cursor", None)
        names = (name for name in dir(error.diag) if not name.startswith("_"))
        attributes["diag"] = {name: getattr(error.diag, name) for name in names}
    return attributes


def restore_native(error: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Sets the attributes that are read-only, and gives the rest. psycopg2's adapter serves `diag`."""
    if classes.derives_from(type(error), "psycopg2", "Error"):
        attributes.pop("cursor", None)
        error.__setstate__({name: attributes.pop(name, None) for name in ("pgcode", "pgerror")})
    return attributes
