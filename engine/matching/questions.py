"""When two calls ask the same thing."""

import collections
import contextlib
import json
import re
from collections.abc import Hashable, Iterator
from typing import Any

from redrive.store import codec
from redrive.store.events import Encoded

_KEY = re.compile(r"(x-)?idem(potency|potent)?[-_]?(key|token|id)", re.IGNORECASE)


def idempotency_key(args: Encoded) -> str | None:
    """The value of an argument or a header that is named as one."""
    keys: list[Any] = []
    _without_keys(codec.to_json(args), keys)
    return next((json.dumps(key) for key in keys if key), None)


def but_for_key(args: Encoded) -> Hashable:
    """A key is often drawn at random, and adding one is the usual fix."""
    return json.dumps(_without_keys(codec.to_json(args), []), sort_keys=True)


def _without_keys(value: Any, keys: list[Any]) -> Any:
    if not isinstance(value, dict):
        return value
    keys += [each for name, each in value.items() if _KEY.fullmatch(name)]
    return {name: _without_keys(each, keys) for name, each in value.items() if not _KEY.fullmatch(name)}


def in_any_order(args: Encoded) -> Hashable:
    """Equal for two prompts that differ only in the order of their parts."""
    return frozenset(collections.Counter(words(args)).items())


def words(args: Encoded) -> Iterator[str]:
    return _words(codec.to_json(args))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _words(each)
    else:
        yield from re.findall(r"\w+", str(value))
