"""Encodes pydantic's models, secrets, URLs and errors. It imports pydantic only for a value of its."""

import contextlib
import functools
import operator
import types
import typing
from typing import Any

import attrs

from redrive.store.codec.classes import derives_from, name_of
from redrive.store.codec.objects import cached, derived, restore
from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.wire import Node, text, untext
from redrive.store.codec.writer import Write, Writer

# The kind of a SecretStr or SecretBytes. Bytes in which this does not occur hold neither.
SECRET = "pydantic-secret"


def is_model(cls: type) -> bool:
    return derives_from(cls, "pydantic.main", "BaseModel")


def _write_model(writer: Writer, value: Any) -> Node:
    cls: Any = type(value)
    declared = getattr(cls, "__pydantic_fields__", None) or cls.model_fields
    fields = {name: item for name, item in vars(value).items() if name in declared}
    others = {
        name: item for name, item in vars(value).items() if name not in fields and name not in derived(cls)
    }
    if writer.is_result:
        others |= cached(value)
    extra, private = value.__pydantic_extra__, getattr(value, "__pydantic_private__", None)
    body = [
        None if extra is None else writer.mapping(extra),
        None if private is None else writer.mapping(private, lenient=True),
        writer.mapping(others, lenient=True) or None,
    ]
    # By position, since the name of an extra is the user's text and may be scrubbed.
    given = value.__pydantic_fields_set__
    detail: dict[str, Any] = {"set": [i for i, name in enumerate([*fields, *(extra or ())]) if name in given]}
    generic = cls.__pydantic_generic_metadata__
    if generic["origin"] is None:
        return writer.node("model", cls, body, writer.mapping(fields), detail)
    detail["args"] = _type_arguments(cls)
    writer.has_live = True
    return attrs.evolve(
        writer.node("model", generic["origin"], body, writer.mapping(fields), detail), live=cls
    )


def _read_model(reader: Reader, node: Node) -> Any:
    cls = reader.find(node, is_model)
    if "args" in node.detail and node.live is None:
        cls = _parametrise(reader, cls, node.detail["args"])
    fields = reader.read(node.fields)
    extra, private, others = (None if tree is None else reader.mapping(tree) for tree in node.body)
    given = set(node.detail["set"])
    value = object.__new__(cls)
    vars(value).update(fields | (others or {}))
    names = {name for i, name in enumerate([*fields, *(extra or ())]) if i in given}
    return restore(
        value,
        {"__pydantic_fields_set__": names, "__pydantic_extra__": extra, "__pydantic_private__": private},
    )


def _type_arguments(cls: Any) -> list[Any]:
    """Describes the type arguments of a generic model, such as the `list[int]` of `Page[list[int]]`."""
    return [_describe(argument) for argument in cls.__pydantic_generic_metadata__["args"]]


def _describe(hint: Any) -> Any:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if generic := getattr(hint, "__pydantic_generic_metadata__", None):
        origin, args = generic["origin"], generic["args"]
    if hint is None or hint is type(None):
        return None
    if hint is ...:
        return "..."
    if origin is typing.Annotated:
        return _describe(args[0])
    if origin is typing.Literal:
        return ["literal", *(arg if type(arg) in (str, int, bool) else None for arg in args)]
    if origin in (typing.Union, types.UnionType):
        return ["union", *map(_describe, args)]
    if isinstance(origin, type):
        return [name_of(origin), *map(_describe, args)]
    return name_of(hint) if isinstance(hint, type) else "?"


def _resolve(reader: Reader, description: Any) -> Any:
    if description is None:
        return None
    if description == "...":
        return ...
    if isinstance(description, str):
        if ":" not in description or (cls := reader.lookup(description)) is None:
            raise LookupError(description)
        return cls
    head, *rest = description
    if head == "literal":
        return operator.getitem(typing.cast(Any, typing.Literal), tuple(rest))
    args = tuple(_resolve(reader, item) for item in rest)
    if head == "union":
        return functools.reduce(operator.or_, args)
    return _resolve(reader, head)[args] if args else _resolve(reader, head)


def _parametrise(reader: Reader, origin: Any, described: list[Any]) -> Any:
    """`origin[...]`, or failing that `origin`, whose instances pydantic counts as equal all the same."""
    for cls in reversed(type.__subclasses__(origin)):
        generic = vars(cls).get("__pydantic_generic_metadata__", {})
        if generic.get("origin") is origin and _type_arguments(cls) == described:
            return cls
    # Making a class runs the hooks of its bases, which looking at a log must not.
    if not reader.imports:
        return origin
    try:
        return origin[tuple(_resolve(reader, item) for item in described)]
    except (LookupError, TypeError):
        return origin


def _is_secret(cls: type) -> bool:
    return any(derives_from(cls, "pydantic.types", base) for base in ("Secret", "SecretStr", "SecretBytes"))


def _write_secret(writer: Writer, value: Any) -> Node:
    return writer.node(SECRET, type(value), writer.write(value.get_secret_value()))


def _read_secret(reader: Reader, node: Node) -> Any:
    cls = reader.find(node, _is_secret)
    # Not the user's subclass's, which may take other arguments.
    pydantics: Any = next(base for base in cls.__mro__ if base.__module__ == "pydantic.types")
    pydantics.__init__(secret := object.__new__(cls), reader.read(node.body))
    return secret


def _is_core_url(cls: type) -> bool:
    return derives_from(cls, "pydantic_core", "Url") or derives_from(cls, "pydantic_core", "MultiHostUrl")


def _is_multi_host(cls: type) -> bool:
    return derives_from(cls, "pydantic.networks", "_BaseMultiHostUrl")


def _is_url(cls: type) -> bool:
    return _is_core_url(cls) or _is_multi_host(cls) or derives_from(cls, "pydantic.networks", "_BaseUrl")


def _write_url(writer: Writer, value: Any) -> Node:
    return writer.node("url", type(value), text(str(value)))


def _read_url(reader: Reader, node: Node) -> Any:
    cls = reader.find(node, _is_url)
    import pydantic_core

    core: Any = pydantic_core.MultiHostUrl if _is_multi_host(cls) else pydantic_core.Url
    core = cls if _is_core_url(cls) else core
    address = untext(node.body)
    try:
        url = core(address)
    except ValueError:
        return address  # A placeholder for a secret has made it no URL.
    if str(url) == address + "/":
        url = core(address, preserve_empty_path=True)
    return url if core is cls else restore(object.__new__(cls), {"_url": url})


def choose(cls: type) -> Write | None:
    if is_model(cls):
        return _write_model
    if _is_secret(cls):
        return _write_secret
    return _write_url if _is_url(cls) else None


def is_validation_error(cls: type) -> bool:
    return derives_from(cls, "pydantic_core", "ValidationError")


def error_attributes(error: Any) -> dict[str, Any]:
    """The state of a ValidationError, which keeps it in native code."""
    return {
        "title": error.title,
        "errors": error.errors(include_url=False),
        "hide_input": "input_value=" not in str(error),
    }


def build_error(cls: Any, attributes: dict[str, Any]) -> Any:
    """Makes a ValidationError, taking from `attributes` what `error_attributes` put there."""
    errors = attributes.pop("errors")
    # Some messages are worded for JSON input ("a valid array"), and the error does not say which it had.
    for_json = any(
        not _is_standard(cls, line, "python") and _is_standard(cls, line, "json") for line in errors
    )
    input_type = "json" if for_json else "python"
    lines = [line if _is_standard(cls, line, input_type) else _custom(line) for line in errors]
    return cls.from_exception_data(attributes.pop("title"), lines, input_type, attributes.pop("hide_input"))


def _is_standard(cls: Any, line: dict[str, Any], input_type: str) -> bool:
    """Whether pydantic knows this type of error, and words it as it was logged."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return bool(cls.from_exception_data("", [line], input_type).errors()[0]["msg"] == line["msg"])
    return False


def _custom(line: dict[str, Any]) -> dict[str, Any]:
    from pydantic_core import PydanticCustomError

    return line | {"type": PydanticCustomError(line["type"], line["msg"], line.get("ctx"))}


READERS: dict[str, Read] = {"model": _read_model, SECRET: _read_secret, "url": _read_url}
