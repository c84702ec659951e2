"""pydantic's models, secrets and URLs. Nothing here imports pydantic unless a value of its is at hand."""

from typing import Any

import attrs

from redrive.store.codec import generics
from redrive.store.codec.classes import derives_from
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
    detail["args"] = generics.arguments(cls)
    writer.has_live = True
    return attrs.evolve(
        writer.node("model", generic["origin"], body, writer.mapping(fields), detail), live=cls
    )


def _read_model(reader: Reader, node: Node) -> Any:
    cls = reader.find(node, is_model)
    if "args" in node.detail and node.live is None:
        cls = generics.parametrise(reader, cls, node.detail["args"])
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


READERS: dict[str, Read] = {"model": _read_model, SECRET: _read_secret, "url": _read_url}
