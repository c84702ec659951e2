"""Encodes numpy's arrays and scalars. Nothing here imports numpy unless a value of its is at hand."""

import math
from typing import Any

from redrive.store.codec import classes
from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.wire import Node, dump
from redrive.store.codec.writer import Write, Writer

# A dtype or a shape takes a few bytes to write, and can ask for any amount of memory.
_PADDING = 4096
_CELLS = 4


def _room(logged: int, ratio: int) -> int:
    return ratio * (logged + 64)


def _numpy() -> Any:
    try:
        import numpy
    except ImportError:
        raise classes.NoSuchClass("numpy is not installed") from None
    return numpy


def _describe(dtype: Any) -> Any:
    if dtype.names is not None:
        fields = [[name, _describe(dtype.fields[name][0]), dtype.fields[name][1]] for name in dtype.names]
        return {"fields": fields, "size": dtype.itemsize, "aligned": dtype.isalignedstruct}
    if dtype.subdtype is not None:
        return [_describe(dtype.base), list(dtype.shape)]
    if dtype.kind == "T":
        return "T"
    if _numpy().dtype(dtype.str) != dtype:
        raise ValueError(f"{dtype} is not one of numpy's own dtypes")
    return dtype.str


def _dtype(described: Any) -> Any:
    if isinstance(described, dict):
        names, formats, offsets = ([field[i] for field in described["fields"]] for i in range(3))
        formats = [_dtype(item) for item in formats]
        layout = {"names": names, "formats": formats, "offsets": offsets, "itemsize": described["size"]}
        return _numpy().dtype(layout, align=described["aligned"] is True)
    if isinstance(described, list):
        described = (_dtype(described[0]), tuple(described[1]))
    return _numpy().dtype(described)


def _write(writer: Writer, value: Any) -> Node:
    numpy = _numpy()
    array = numpy.asarray(value)
    writer.grow(array.nbytes)
    detail = {"dtype": _describe(array.dtype)}
    if isinstance(value, numpy.ndarray):
        detail["shape"] = list(array.shape)
    # The buffer of an array of objects holds addresses. Strings are the user's text, to be scrubbed.
    is_text = array.dtype.kind in "SU" and 0 < array.dtype.itemsize <= _PADDING
    as_items = array.dtype.hasobject or is_text or isinstance(value, str | bytes)
    body = writer.items(array.ravel().tolist()) if as_items else _buffer(array)
    return Node("numpy", body, detail=detail)


def _buffer(array: Any) -> Any:
    if array.dtype.names is None:
        return array.tobytes()
    # The padding between fields holds whatever was in memory.
    clean = _numpy().zeros(array.shape, array.dtype)
    for name in array.dtype.names:
        clean[name] = array[name]
    return clean.tobytes()


def from_buffer(node: Node) -> Any:
    """The array or scalar of a node whose body is bytes. numpy refuses to read objects from a buffer."""
    array = _numpy().frombuffer(bytearray(memoryview(node.body)), _dtype(node.detail["dtype"]))
    return array.reshape(node.detail["shape"]) if "shape" in node.detail else array.reshape(())[()]


def is_listable(array: Any) -> bool:
    """Whether `tolist` is affordable: not for a billion empty rows, or fields on top of each other."""
    return _cells(array.shape, array.dtype) <= _room(array.nbytes, _CELLS)


def _cells(shape: tuple[int, ...], dtype: Any) -> int:
    rows = math.prod(length or 1 for length in (*shape, *dtype.shape))
    fields = (dtype.base[name] for name in dtype.base.names or ())
    return rows * (sum(_cells((), field) for field in fields) or 1)


def _read(reader: Reader, node: Node) -> Any:
    if type(node.body) is bytes:
        return from_buffer(node)
    numpy, dtype, shape = _numpy(), _dtype(node.detail["dtype"]), node.detail.get("shape")
    items = reader.read(node.body)
    if shape is None and dtype.kind in "SU":
        return dtype.type(items[0])
    if not (dtype.hasobject or dtype.kind in "SU") or len(items) != math.prod(shape or ()):
        raise ValueError("an array's items do not fit its dtype and shape")
    if dtype.itemsize > 16 and len(items) * dtype.itemsize > _room(len(dump(node.body)), _PADDING):
        raise ValueError("an array takes far more memory than its items")
    array = numpy.empty(len(items), dtype)
    for index, item in enumerate(items):
        array[index] = item
    return array[0] if shape is None else array.reshape(shape)


def choose(cls: type) -> Write | None:
    # Subclasses, such as masked arrays, have state of their own that would be lost.
    is_scalar = cls.__module__ == "numpy" and classes.derives_from(cls, "numpy", "generic")
    return _write if is_scalar or cls is classes.in_module("numpy:ndarray") else None


READERS: dict[str, Read] = {"numpy": _read}
