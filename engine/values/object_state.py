"""Reads the state and the text of an object that cannot be encoded, as far as that has no side effect.

A replay compares that state, so that `refund(Money(5000))` does not pass for `refund(Money(5))`. A client,
such as a connection or a lock, has no state worth comparing.
"""

import builtins
import contextlib
import copyreg
import functools
import hashlib
import inspect
import io
import random
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from redrive.engine.values.bytecode import names_if_it_stores, nested_code
from redrive.scheduler.origins import Origin, is_users_class, is_users_file, origin_of_class
from redrive.store.codec import classes, objects
from redrive.store.codec.sizes import LEAVES, plain_size

State = Mapping[str, object]
_Reader = Callable[[Any], State | None]

# The attribute in which a decorated function keeps its effect, or "step".
MARK = "_redrive_mark"
DIGEST = "$sha256"
_CLIENT_NAME = re.compile(
    r"(Client|Connection|Conn|Pool|Session|Database|DB|Db|Engine|Gateway|Service|API|Api|Repository|Backend"
    r"|Transport|Context|Deps|Logger|Tracer|Lock)$"
)
# In the user's own code, these may well name data.
_LIBRARY_CLIENT_NAME = re.compile(
    r"(Cursor|[Ss]ocket|Channel|Queue|Executor|Loop|Manager|Handler|Driver|Browser|Page|Store|Cache|Saver"
    r"|Console|Span|Mock|Nursery|TaskGroup|CancelScope|Future|Task|Thread|Resource|Scope)$"
)
_CLIENT_METHODS = ("acquire", "connect", "execute", "request", "commit", "submit", "invoke", "is_set")
# What an ORM keeps on each row for itself.
_BOOKKEEPING = (
    ("sqlalchemy.orm.state", "InstanceState"),
    ("sqlalchemy.orm.collections", "CollectionAdapter"),
    ("django.db.models.base", "ModelState"),
)
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType, type)
_LARGEST_CONTENT = 1 << 16
# The names that a user's `__repr__` or `__str__` may use, beside its object's own attributes.
_HARMLESS = frozenset(
    {"__class__", "__name__", "__qualname__", "__dict__", "items", "keys", "values", "isoformat", *dir(str)}
    | {*dir(builtins)} - {"print", "input", "open", "next", "exec", "eval", "getattr", "setattr", "delattr"}
)
# A library is trusted to print without doing anything, but these run a query or make an object.
_LAZY = (("django.db.models.query", "QuerySet"), ("django.utils.functional", "LazyObject"))
_DEEPEST = 8


def attribute_at(value: object, names: Iterable[str]) -> Any:
    """Follows a path of attributes with `getattr`. Gives None if one is missing."""
    return functools.reduce(lambda owner, name: getattr(owner, name, None), names, value)


def is_client(value: object) -> bool:
    """Whether it is a way to reach the world, such as a connection or a lock, and so says nothing itself."""
    is_console = any(value is each for each in (sys.stdin, sys.stdout, sys.stderr))
    return is_console or _is_client_class(type(value))


def holds_a_client(value: object) -> bool:
    """Whether an attribute is a client. That suggests it is one too, though less than its name would."""
    if _reader_of(type(value)):
        return False
    parts = (type(each) for each in objects.state(value).values())
    return any(_is_client_class(cls) and not _is_bookkeeping(cls) for cls in parts if cls not in LEAVES)


def _is_bookkeeping(cls: type) -> bool:
    return any(classes.derives_from(cls, *each) for each in _BOOKKEEPING)


def _makes_clients(cls: type) -> bool:
    if _reader_of(cls):
        return False
    if _is_bookkeeping(cls) or cls.__module__.startswith("redrive.engine."):
        return True
    # A replay gives a generator's draws, and leaves its state behind.
    if issubclass(cls, random.Random) or cls.__module__.startswith("numpy.random."):
        return True
    for base in cls.__mro__[:-1]:
        members = vars(base)
        is_own = is_users_class(base)
        # The user's `CheckoutSession` is data if it does nothing.
        if _CLIENT_NAME.search(base.__name__) and (
            not is_own or any(map(_is_public_method, members.items()))
        ):
            return True
        if is_own:
            # Its tools change it, as `self`, and a replay does not run them.
            if any(map(_is_tool, members.values())):
                return True
        elif _LIBRARY_CLIENT_NAME.search(base.__name__) or any(name in members for name in _CLIENT_METHODS):
            return True
    return False


_is_client_class: Callable[[type], bool] = functools.lru_cache(1024)(_makes_clients)


def _is_public_method(member: tuple[str, object]) -> bool:
    return not member[0].startswith("_") and type(member[1]) is types.FunctionType


def _is_tool(member: object) -> bool:
    return type(member) is types.FunctionType and vars(member).get(MARK) in ("read", "write")


def is_code(value: object) -> bool:
    return issubclass(type(value), (*_CODE, functools.partial))


def is_table(value: object) -> bool:
    """Whether it is a DataFrame or the like, which takes as long to read as it is large."""
    return _reader_of(type(value)) in _TABLES


def is_readable(value: object) -> bool:
    """Whether `state_of` gives what it means, and not a library's private attributes."""
    return origin_of_class(type(value)) is not Origin.LIBRARY or _reader_of(type(value)) is not None


def state_of(value: Any) -> State | None:
    """The parts of `value` by name. None if reading would use it up, as with a generator."""
    cls: type = type(value)
    with contextlib.suppress(Exception):
        if reader := _reader_of(cls):
            return reader(value)
        return objects.state(value) if classes.native_base(cls) is object else _native(value)
    return None


def settings_of(client: object) -> State:
    """A client's public numbers and text. The rest is how it reaches the world."""
    with contextlib.suppress(Exception):
        return {
            name: each for name, each in objects.state(client).items() if name[0] != "_" and _is_data(each)
        }
    return {}


def _native(value: Any) -> State | None:
    """The parts of an object written in C, as pickle would take it apart."""
    cls: type = type(value)
    if hasattr(cls, "__next__") and cls.__module__ != "builtins":
        return None
    if special := copyreg.dispatch_table.get(cls):
        reduced: Any = special(value)
    else:
        base = classes.native_base(cls)
        is_own = base.__reduce_ex__ is object.__reduce_ex__ and base.__reduce__ is not object.__reduce__
        reduced = base.__reduce__(value) if is_own else base.__reduce_ex__(value, 2)
    if type(reduced) is not tuple or any(each is not None for each in reduced[3:5]):
        return None
    return {**objects.state(value), "$value": reduced[1:3]}


def _code(value: Any) -> State:
    state = {}
    if type(value) is types.MethodType:
        state = {"$self": value.__self__} if is_users_class(type(value.__self__)) else {}
        value = value.__func__
    state["name"] = getattr(value, "__qualname__", None) or value.__name__
    if type(value) is not types.FunctionType:
        return state
    code = value.__code__
    if code.co_name == "<lambda>":
        # It has no name to go by.
        state["uses"] = sorted({*code.co_names, *(repr(one) for one in code.co_consts if _is_data(one))})
    for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            if _is_data(cell.cell_contents) or is_users_class(type(cell.cell_contents)):
                state[f"${name}"] = cell.cell_contents
    return state


def _is_data(value: object) -> bool:
    return value is not None and type(value) in LEAVES


def _in_memory(file: Any) -> State:
    content = file.getvalue()
    if len(content) <= _LARGEST_CONTENT:
        return {"content": content, "position": file.tell()}
    data = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
    return {**digest(data), "position": file.tell()}


def _file(file: Any) -> State | None:
    """Only its name and mode: what the agent wrote is logged as writes, and the rest is the world's."""
    name = file.name
    return {"name": name, "mode": getattr(file, "mode", None)} if isinstance(name, str | bytes) else None


def digest(*parts: bytes) -> State:
    found = hashlib.sha256()
    for part in parts:
        found.update(hashlib.sha256(part).digest())
    return {DIGEST: found.hexdigest()}


def _pandas(table: Any) -> State:
    rows = sys.modules["pandas"].util.hash_pandas_object(table).to_numpy().tobytes()
    columns = list(table.dtypes.items()) if table.ndim == 2 else [(table.name, table.dtype)]
    return digest(rows, ascii([(name, str(dtype)) for name, dtype in columns]).encode())


def _polars(table: Any) -> State:
    frame = table.to_frame() if hasattr(type(table), "to_frame") else table
    return digest(*(ascii(each).encode() for each in (frame.schema, *frame.iter_rows())))


def _arrow(table: Any) -> State:
    return digest(ascii(table.to_pylist()).encode())


_BY_BASE: list[tuple[type | tuple[type, ...], _Reader]] = [
    (_CODE, _code),
    (functools.partial, lambda value: {"of": value.func, "args": value.args, "keywords": value.keywords}),
    ((io.BytesIO, io.StringIO), _in_memory),
    (io.IOBase, _file),
    (re.Match, lambda match: {"pattern": match.re.pattern, "span": match.span(), "text": match[0]}),
    ((type({}.keys()), type({}.values()), type({}.items())), lambda view: {"items": list(view)}),
    (types.MappingProxyType, lambda proxy: {"items": proxy.copy()}),
]
_TABLES: list[_Reader | None] = [_pandas, _polars, _arrow]
_BY_NAME: list[tuple[str, tuple[str, ...], _Reader]] = [
    ("pandas", ("DataFrame", "Series", "Index"), _pandas),
    ("polars", ("DataFrame", "Series"), _polars),
    ("pyarrow", ("Table", "RecordBatch", "Array", "ChunkedArray"), _arrow),
    ("tempfile", ("_TemporaryFileWrapper",), _file),
]


def _find_reader(cls: type) -> _Reader | None:
    for bases, reader in _BY_BASE:
        if issubclass(cls, bases):
            return reader
    for module, names, reader in _BY_NAME:
        if any(classes.derives_from(cls, module, name) for name in names):
            return reader
    return None


_reader_of: Callable[[type], _Reader | None] = functools.lru_cache(1024)(_find_reader)


def texts(value: object) -> list[str | None]:
    """Its `str` and `repr`, with None for one that could do something: load a row, count, fetch a page."""
    shown = _taken(repr, value) if _is_safe(value, "__repr__", 0) else None
    if _method(value, "__str__") is object.__str__:
        return [shown, shown]
    return [_taken(str, value) if _is_safe(value, "__str__", 0) else None, shown]


def _taken(how: Callable[[object], str], value: object) -> str | None:
    with contextlib.suppress(Exception):
        return str.__str__(how(value))
    return None


def _method(value: object, name: str) -> Any:
    return next((vars(base)[name] for base in type(value).__mro__ if name in vars(base)), None)


def _prints_safely(value: object, depth: int) -> bool:
    return plain_size(value) is not None or all(
        _is_safe(value, each, depth) for each in ("__repr__", "__str__")
    )


def _is_safe(value: Any, name: str, depth: int) -> bool:
    """Whether this method or property only reads what the object has already."""
    cls: type = type(value)
    if depth > _DEEPEST or any(classes.derives_from(cls, *each) for each in _LAZY):
        return False
    if cls in (list, tuple, set, frozenset, dict):
        return all(_prints_safely(each, depth + 1) for each in (value.items() if cls is dict else value))
    method = _method(value, name)
    method = method.fget if type(method) is property else method
    if type(method) is not types.FunctionType:
        return type(method) in (types.WrapperDescriptorType, types.MethodDescriptorType) or (
            name in ("__repr__", "__str__") and not _is_users_method(method)
        )
    if not _is_users_method(method):
        return True
    code, state = inspect.unwrap(method).__code__, objects.state(value)
    if names_if_it_stores(code):
        return False
    # What it does to the whole object, as in `len(self)` or `vars(self)`, goes by no name.
    named = {each for inner in nested_code(code) for each in inner.co_names}
    named |= {"__len__", "__iter__"} & vars(cls).keys() - {name} if depth == 0 else set()
    named |= state.keys() if named & {"vars", "__dict__"} else set()
    return all(
        _prints_safely(state[each], depth + 1)
        if each in state
        else _is_safe(value, each, depth + 1)
        if _method(value, each) is not None and each not in ("__class__", "__dict__")
        else each in _HARMLESS and not _method(value, "__getattr__")
        for each in named
    )


def _is_users_method(method: Any) -> bool:
    code = getattr(inspect.unwrap(method), "__code__", None) if callable(method) else None
    return code is not None and is_users_file(code.co_filename)
