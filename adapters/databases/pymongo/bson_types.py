"""Lets BSON's types be logged, and makes each new `ObjectId` a read.

`Binary`, `Code`, `Int64` and `SON` need nothing here, since they are subclasses of built-in types.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import bson
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.errors import BSONError
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS, RawBSONDocument

from redrive.adapters.seams import agents_run, register_type
from redrive.engine.run.reads import ReadInventor, read
from redrive.scheduler.patching.patch import Patch
from redrive.store.codec import classes, objects

_AS_STORED: CodecOptions[dict[str, Any]] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_RAW_OPTIONS = ("tz_aware", "uuid_representation", "unicode_decode_error_handler", "datetime_conversion")


def register_by_state(patch: Patch, cls: type) -> None:
    """Logs a class with `__slots__` by its attributes, under their public names."""
    names = {name: name.rpartition("__")[2].lstrip("_") for name in objects.slots(cls)}
    private = {public: name for name, public in names.items()}

    def encode(value: Any) -> dict[str, Any]:
        return {names.get(name, name): each for name, each in objects.state(_exactly(cls, value)).items()}

    def decode(state: dict[str, Any]) -> Any:
        return objects.restore(object.__new__(cls), {private.get(name, name): state[name] for name in state})

    register_type(patch, cls, encode, decode)


def _exactly(cls: type, value: Any) -> Any:
    if type(value) is not cls:
        raise TypeError(f"it would come back as a {cls.__name__}")
    return value


def _write_id(value: bson.ObjectId) -> Any:
    """Projects often have a subclass, for pydantic's sake."""
    text, cls = value.binary.hex(), type(value)
    return text if cls is bson.ObjectId else [text, classes.name_of(cls)]


def _read_id(logged: Any) -> Any:
    text, name = logged if type(logged) is list else (logged, None)
    if not bson.ObjectId.is_valid(text):
        # It was taken for a secret, and a placeholder is no id.
        return text
    cls = classes.find(name, imports=False) if name else None
    value = object.__new__(cls if cls and issubclass(cls, bson.ObjectId) else bson.ObjectId)
    bson.ObjectId.__init__(value, text)
    return value


def _write_raw(value: RawBSONDocument) -> dict[str, Any]:
    """As data wherever that gives the same bytes again, since a placeholder would break their lengths."""
    document: Any = bytes(_exactly(RawBSONDocument, value).raw)
    with contextlib.suppress(BSONError):
        data = bson.decode(document, _AS_STORED)
        document = data if _as_bytes(data) == document else document
    options = next(each for each in objects.state(value).values() if isinstance(each, CodecOptions))
    return {"document": document, **{name: getattr(options, name) for name in _RAW_OPTIONS}}


def _read_raw(logged: dict[str, Any]) -> RawBSONDocument:
    document = logged["document"]
    options = DEFAULT_RAW_BSON_OPTIONS.with_options(**{name: logged[name] for name in _RAW_OPTIONS})
    return RawBSONDocument(document if type(document) is bytes else _as_bytes(document), options)


def _as_bytes(document: dict[str, Any]) -> bytes:
    """Inside another, since `_id` is moved to the front of a document at the top."""
    return bson.encode({"": document}, codec_options=_AS_STORED)[6:-1]


def _made_up_id(made_up: ReadInventor) -> bytes:
    return int(made_up.time()).to_bytes(4) + made_up.random.randbytes(8)


def _new_id_as_read(init: Callable[..., None]) -> Callable[..., None]:
    """An id has the time, the process's own random bytes, and a counter that all its runs and tools share."""

    def __init__(self: bson.ObjectId, oid: Any = None) -> None:
        if oid is None and agents_run():
            oid = read("random ObjectId", lambda: bson.ObjectId().binary, _made_up_id)
        init(self, oid)

    return __init__


def adapt(module: Any, patch: Patch) -> None:
    patch.need_parameters(bson.ObjectId.__init__, "oid")
    patch.wrap(bson.ObjectId, "__init__", _new_id_as_read)
    # As after a fork, it draws its random bytes anew. Those from its import are the recording's in a resumed
    # run, whose inserts would then repeat earlier ids.
    patch.set(bson.ObjectId, "_pid", None)
    register_type(patch, bson.ObjectId, _write_id, _read_id)
    register_type(patch, RawBSONDocument, _write_raw, _read_raw)
    decimal = functools.partial(_exactly, bson.Decimal128)
    register_type(patch, bson.Decimal128, lambda value: decimal(value).to_decimal(), bson.Decimal128)
    for name in ("DatetimeMS", "DBRef", "MaxKey", "MinKey", "Regex", "Timestamp", "binary.BinaryVector"):
        register_by_state(patch, patch.get(module, name))
