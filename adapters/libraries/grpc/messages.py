"""Turns a protobuf message's bytes into plain data for the log, and back.

A person can read data, and a secret in it can be replaced without breaking the message. Unlike protobuf's
JSON, this form loses nothing. Any other serializer's bytes are logged as they are.
"""

import contextlib
import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any

from redrive.engine.secrets.detection.names import strength
from redrive.engine.secrets.scrubber import MARKED

# No field can have these names.
_TYPE, _OTHERS = "@type", "@other fields"
_IN_A_VAULT = re.compile(r"google\.cloud\.secret\w+\.\w+\.SecretPayload\.data")


def _protobuf(name: str) -> Any:
    """gRPC does not need protobuf, so that is loaded only once a message is at hand."""
    return importlib.import_module(f"google.protobuf.{name}")


def message_class(cls: Any) -> Any:
    """protobuf's class for a class of its own or of proto-plus, or else None."""
    if isinstance(cls, type) and type(cls).__module__.startswith("proto."):
        cls = type(cls).pb(cls)  # type: ignore[attr-defined]
    return (
        cls if isinstance(cls, type) and hasattr(cls, "DESCRIPTOR") and hasattr(cls, "FromString") else None
    )


def class_named(url: str) -> Any:
    """The class for a full name or a type's URL, if it has been loaded."""
    with contextlib.suppress(ImportError, KeyError):
        described = _protobuf("descriptor_pool").Default().FindMessageTypeByName(url.rpartition("/")[2])
        return _protobuf("message_factory").GetMessageClass(described)
    return None


def has_no_side_effects(method: str) -> bool:
    """Whether the `.proto` file of a method, such as `shop.Shop/Price`, says so."""
    with contextlib.suppress(ImportError, KeyError):
        service, _, name = method.partition("/")
        found = _protobuf("descriptor_pool").Default().FindServiceByName(service).methods_by_name[name]
        options = found.GetOptions()
        return bool(options.idempotency_level == options.NO_SIDE_EFFECTS)
    return False


def as_data(cls: Any, raw: Any) -> Any:
    if cls and type(raw) is bytes:
        with contextlib.suppress(_protobuf("message").DecodeError):
            return _fields(cls.FromString(raw))
    return raw


def as_bytes(cls: Any, data: Any) -> Any:
    return _fill(cls(), data).SerializePartialToString(deterministic=True) if type(data) is dict else data


def _fields(message: Any) -> dict[str, Any]:
    if message.DESCRIPTOR.full_name == "google.protobuf.Any" and (cls := class_named(message.type_url)):
        inner = as_data(cls, message.value)
        if type(inner) is dict and _TYPE not in inner:
            return {_TYPE: message.type_url, **inner}
    present = message.ListFields()
    data = {field.name: _field(field, value) for field, value in present if not field.is_extension}
    if len(data) < len(present) or len(_protobuf("unknown_fields").UnknownFieldSet(message)):
        others = type(message)()
        others.CopyFrom(message)
        for name in data:
            others.ClearField(name)
        data[_OTHERS] = others.SerializePartialToString(deterministic=True)
    return data


def _field(field: Any, value: Any) -> Any:
    if isinstance(value, str | bytes):
        return {MARKED: value} if _is_secret(field) else value
    if isinstance(value, int | float) or hasattr(type(value), "DESCRIPTOR"):
        return _single(field, value)
    if isinstance(value, Mapping):
        of_values = field.message_type.fields_by_name["value"]
        return {key: _named(key, _single(of_values, value[key])) for key in sorted(value)}
    return [_single(field, each) for each in value] if field.message_type or field.enum_type else list(value)


@functools.lru_cache(4096)
def _is_secret(field: Any) -> bool:
    return bool(_IN_A_VAULT.fullmatch(field.full_name) or getattr(field.GetOptions(), "debug_redact", False))


def _named(key: Any, value: Any) -> Any:
    """Repeats a key such as "password" just above its text, where the scrubber looks for a name.

    A `Struct`, like a document of Firestore's or Qdrant's, has a field such as `string_value` in between.
    """
    if not (type(key) is str and type(value) is dict and len(value) == 1 and strength(key)):
        return value
    return {
        name: {key: each} if isinstance(each, str | bytes) and name[0] != "@" else each
        for name, each in value.items()
    }


def _single(field: Any, value: Any) -> Any:
    if field.enum_type and (member := field.enum_type.values_by_number.get(value)):
        return member.name
    return _fields(value) if field.message_type else value


def _fill(message: Any, data: dict[str, Any]) -> Any:
    message.SetInParent()
    if _TYPE in data:
        if (cls := class_named(url := data[_TYPE])) is None:
            raise TypeError(f"The log holds a {url}, but the module of that message has not been imported.")
        message.type_url, message.value = url, as_bytes(cls, {k: data[k] for k in data if k != _TYPE})
        return message
    for name, value in data.items():
        if name == _OTHERS:
            message.MergeFromString(value)
        else:
            _set(message, message.DESCRIPTOR.fields_by_name[name], value)
    return message


def _set(message: Any, field: Any, value: Any) -> None:
    target = getattr(message, field.name)
    if type(value) is list and field.message_type:
        for each in value:
            _fill(target.add(), each)
    elif type(value) is list:
        target.extend([_number(field, each) for each in value] if field.enum_type else value)
    elif not field.message_type:
        # A text may stand under a name, for the scrubber.
        setattr(message, field.name, _number(field, *value.values() if type(value) is dict else [value]))
    elif not field.message_type.GetOptions().map_entry:
        _fill(target, value)
    elif (of_values := field.message_type.fields_by_name["value"]).message_type:
        for key, each in value.items():
            _fill(target[key], each)
    else:
        target.update({key: _number(of_values, each) for key, each in value.items()})


def _number(field: Any, value: Any) -> Any:
    return field.enum_type.values_by_name[value].number if field.enum_type and type(value) is str else value
