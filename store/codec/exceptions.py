"""Encodes exceptions. They are rebuilt from their state, since no rule says what their constructors take."""

import re
from typing import Any

from redrive.store.codec import classes, database_errors, pydantic_types
from redrive.store.codec.objects import restore, slots, state
from redrive.store.codec.reader import Reader
from redrive.store.codec.stand_ins import error_class
from redrive.store.codec.wire import Node, text, untext
from redrive.store.codec.writer import Writer

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>;,])")
_ARGS: Any = vars(BaseException)["args"]
_CAUSE: Any = vars(BaseException)["__cause__"]
_CONTEXT: Any = vars(BaseException)["__context__"]


def _message(error: BaseException) -> str | None:
    try:
        return str.__str__(str(error))
    except Exception:
        return None


def _attributes(error: BaseException) -> dict[str, Any]:
    cls: type = type(error)
    found = state(error)
    for name, member in slots(cls).items():
        # A built-in member that was never set reads as None, but setting it to None changes str(error).
        if "__slots__" not in vars(member.__objclass__) and found.get(name) is None:
            found.pop(name, None)
    if error.__suppress_context__ == (error.__cause__ is not None):
        del found["__suppress_context__"]
    if isinstance(error, AttributeError):
        found.pop("obj", None)  # Python adds it for its spelling hints, and it may be the whole program.
    if isinstance(error, BlockingIOError) and hasattr(error, "characters_written"):
        found["characters_written"] = error.characters_written
    if pydantic_types.is_validation_error(cls):
        found |= pydantic_types.error_attributes(error)
    return database_errors.loggable(error, found)


def write_exception(writer: Writer, error: BaseException) -> Node:
    omissions = writer.omissions
    args = writer.items(_ARGS.__get__(error), lenient=True)
    fields = writer.mapping(_attributes(error), lenient=True)
    # The message repeats the arguments.
    writer.grow(0)
    message = _message(error) or ""
    detail = {}
    if writer.omissions > omissions:
        message, addresses = _ADDRESS.subn("", message)
        detail["partial"] = "addresses" if addresses else "state"
    cause = writer.write(error.__cause__, lenient=True)
    body = [text(message), args, cause]
    if error.__context__ is not None and not error.__suppress_context__:
        body.append(writer.write(error.__context__, lenient=True))
    return writer.node("exception", type(error), body, fields, detail)


def _build(cls: Any, args: list[Any], attributes: dict[str, Any]) -> Any:
    attributes = dict(attributes)
    base = classes.native_base(cls)
    if pydantic_types.is_validation_error(cls):
        error = pydantic_types.build_error(cls, attributes)
    elif issubclass(cls, BaseExceptionGroup):
        members = [
            item if isinstance(item, BaseException) else Exception(item)
            for item in attributes.pop("exceptions")
        ]
        error = base.__new__(cls, attributes.pop("message"), members)
    else:
        try:
            # With no arguments, because OSError picks a subclass by its first.
            error = base.__new__(cls)
        except TypeError:
            error = base.__new__(cls, *args)
    _ARGS.__set__(error, args)
    if isinstance(error, BlockingIOError) and "characters_written" in attributes:
        error.characters_written = attributes.pop("characters_written")
    return restore(error, database_errors.restore_native(error, attributes))


def _stand_in(node: Node, base: type, args: list[Any], attributes: dict[str, Any]) -> Any:
    own = {"_redrive_node": node, "_redrive_message": untext(node.body[0])}
    return _build(error_class(node.cls, base), args, attributes | own)


def read_exception(reader: Reader, node: Node) -> Any:
    message, args, cause, *context = reader.read(node.body)
    attributes = reader.read(node.fields)
    try:
        cls = reader.find(node, lambda cls: issubclass(cls, BaseException))
    except classes.NoSuchClass as missing:
        reader.tolerate(node, missing)
        error = _stand_in(node, Exception, args, attributes)
    else:
        error = _build(cls, args, attributes)
        if partial := node.detail.get("partial"):
            # str() may need what was left out. The agent often shows that text to a model, so it is
            # worth a subclass, which `except` clauses treat as they do the class itself.
            now = _message(error)
            if now is None or (partial == "state" and now != message):
                error = _stand_in(node, cls, args, attributes)
    if context and isinstance(context[0], BaseException):
        _CONTEXT.__set__(error, context[0])
    if isinstance(cause, BaseException):
        _CAUSE.__set__(error, cause)
        restore(error, {"__suppress_context__": attributes.get("__suppress_context__", True)})
    return error
