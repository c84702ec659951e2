"""Keys by which two calls can be matched loosely: without idempotency keys, or with words in any order."""

import collections
import contextlib
import json
import re
from collections.abc import Hashable, Iterator
from typing import Any

from redrive.store import codec
from redrive.store.events import AnswerEvent, CallEvent, Encoded

_KEY = re.compile(
    r"(x-)?(idem(potency|potence|potent)?|dedup(e|lication)?)([-_]?(key|token|id))?|client[-_]?(request[-_]?)?token",
    re.IGNORECASE,
)


def is_bookkeeping(name: str) -> bool:
    """Whether a call of this name is a framework's own, and nothing that the agent chose to do."""
    return name.startswith("checkpointer.")


def is_socket_wait(call: CallEvent) -> bool:
    """Whether a call only waits for a socket. Such a wait is given up as a matter of course."""
    return call.type == "socket" and " wait" in call.name


def idempotency_key(args: Encoded) -> str | None:
    """The value of an argument or a header that is named as one."""
    keys: list[Any] = []
    without_keys(codec.to_json(args), keys)
    return next((json.dumps(key) for key in keys if key), None)


def bare_key(args: Encoded) -> str | None:
    """The arguments as JSON, if one is called just `key`. In first place it would say what is written to."""
    named = codec.to_json(args)
    is_given = isinstance(named, dict) and named.get("key") and next(iter(named)) != "key"
    return json.dumps(named) if is_given else None


def says_no(answer: AnswerEvent) -> bool:
    """Whether an answer is empty or false, as a status check's is before the write that it asks about."""
    value = None if answer.value is None else codec.to_json(answer.value)
    return not value or (isinstance(value, dict) and any(each is False for each in value.values()))


def without_idempotency_key(args: Encoded) -> str:
    """The arguments without any idempotency key, which is often random, and adding which is the usual fix."""
    return json.dumps(without_keys(codec.to_json(args), []), sort_keys=True)


def without_keys(value: Any, keys: list[Any]) -> Any:
    """`value` without its idempotency keys, which are added to `keys`."""
    if not isinstance(value, dict):
        return value
    keys += [each for name, each in value.items() if _KEY.fullmatch(name)]
    return {name: without_keys(each, keys) for name, each in value.items() if not _KEY.fullmatch(name)}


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
