"""pydantic's ValidationError, which keeps its state in native code."""

import contextlib
from typing import Any

from redrive.store.codec.classes import derives_from


def is_one(cls: type) -> bool:
    return derives_from(cls, "pydantic_core", "ValidationError")


def attributes(error: Any) -> dict[str, Any]:
    return {
        "title": error.title,
        "errors": error.errors(include_url=False),
        "hide_input": "input_value=" not in str(error),
    }


def build(cls: Any, attributes: dict[str, Any]) -> Any:
    """Make the error, taking from `attributes` what the function of that name put there."""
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
