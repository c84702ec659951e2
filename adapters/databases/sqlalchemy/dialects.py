"""What a dialect knows only once it has connected, which a replay must know without connecting."""

import ast
import contextlib
import sqlite3
import weakref
from typing import Any, Literal

from redrive.adapters.databases.sqlite import reach

# Which statements begin a transaction. With "unknown", any may, and none need.
Begins = Literal["all", "writes", "none", "unknown"]

_learned: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def is_in_memory(engine: Any) -> bool:
    """Such an SQLite database is the agent's own state."""
    if engine.dialect.name != "sqlite":
        return False
    name = (engine.url.database or "").removeprefix("file:")
    return name in ("", ":memory:") or engine.url.query.get("mode") == "memory"


def learned(dialect: Any) -> str:
    """Its plain attributes, such as the server's version, on which the SQL that it writes depends."""
    if dialect not in _learned:
        defaults = {name: getattr(type(dialect), name, dialect) for name in vars(dialect)}
        # What has a descriptor is only worked out from the rest.
        own = {
            name: tuple(value) if isinstance(value, tuple) else value
            for name, value in sorted(vars(dialect).items())
            if _is_plain(value) and value != defaults[name] and not hasattr(defaults[name], "__get__")
        }
        _learned[dialect] = repr(own)
    return _learned[dialect]


def _is_plain(value: object) -> bool:
    return (
        all(map(_is_plain, value))
        if isinstance(value, tuple)
        else type(value) in (type(None), bool, int, str)
    )


def teach(dialect: Any, text: str) -> None:
    """Does to a dialect what its first connection did."""
    if _learned.get(dialect) == text:
        return
    known = ast.literal_eval(text)
    # MySQL's dialect also replaces its types, and its way to quote names.
    if known.get("is_mariadb") and not dialect.is_mariadb:
        dialect._set_mariadb(True, known["server_version_info"])
    if known.get("_server_ansiquotes"):
        dialect.identifier_preparer = dialect.preparer(dialect, server_ansiquotes=True)
    vars(dialect).update(known)
    _learned[dialect] = text


def _sqlite_connection(dialect: Any, pooled: Any) -> Any:
    driver = pooled.driver_connection if dialect.name == "sqlite" else None
    native = getattr(driver, "_conn", driver)
    return native if isinstance(native, sqlite3.Connection) else None


def begins(dialect: Any, pooled: Any) -> Begins:
    with contextlib.suppress(Exception):
        if native := _sqlite_connection(dialect, pooled):
            # Since Python 3.12. Before that, and by default, `isolation_level` decides.
            if (autocommit := getattr(native, "autocommit", -1)) != -1:
                return "none" if autocommit else "all"
            return "none" if native.isolation_level is None else "writes"
        # Before SQLAlchemy 2.0.43, only the driver can say.
        if not hasattr(dialect, "detect_autocommit_setting"):
            return {True: "none", False: "all"}[pooled.dbapi_connection.autocommit]  # type: ignore[return-value]
        return "none" if dialect.detect_autocommit_setting(pooled.dbapi_connection) else "all"
    return "unknown"


def has_functions(dialect: Any, pooled: Any) -> bool:
    """Whether it is SQLite's and has Python functions, through which a view may change anything."""
    native = _sqlite_connection(dialect, pooled)
    return bool(native and reach.has_functions(native))


def contains_reads(dialect: Any, pooled: Any) -> bool:
    """Whether all that a plain SELECT may set off, as through a view, is undone unless a COMMIT follows."""
    if _sqlite_connection(dialect, pooled):
        return not has_functions(dialect, pooled)
    return begins(dialect, pooled) == "all"
