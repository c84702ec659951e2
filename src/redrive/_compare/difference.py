"""A difference between two runs, and how values, prompts and secrets are compared to describe one."""

import difflib
import itertools
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from redrive.engine.run.divergence import contrast
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.store import codec
from redrive.store.log import Log

_COLUMN, _MOST_ROWS, _MOST_DETAILS = 56, 12, 40
_IDS = ("id", "call_id", "tool_call_id", "tool_use_id")
# What a tool is given or gives back, where an id is the user's own.
_PAYLOADS = ("input", "args", "arguments", "response", "output")


_BY_TWO_KEYS = "stands for another secret in each run, or was recorded by two users"


@attrs.frozen
class Side:
    """What one of the two runs has where they differ."""

    # None where this run has nothing in that place.
    seq: int | None
    task: str
    lines: list[str]


@attrs.frozen
class Difference:
    """The first place where two runs differ."""

    what: str
    a: Side
    b: Side
    # The fields that differ, or a prompt's messages as a diff.
    details: list[str] = attrs.Factory(list)

    def _lines(self, a: str, b: str) -> Iterator[str]:
        yield self.what
        columns = [list(_column(id, side)) for id, side in ((a, self.a), (b, self.b))]
        width = max(map(len, columns[0]))
        for left, right in itertools.zip_longest(*columns, fillvalue=""):
            yield f"  {left:<{width}}  │ {right}".rstrip()
        yield from (f"  {line}" for line in _at_most(self.details, _MOST_DETAILS))


def _column(id: str, side: Side) -> Iterator[str]:
    yield id + ("" if side.seq is None else f", event {side.seq}")
    texts = [side.task, *side.lines] if side.seq is not None and side.task else side.lines
    rows = [
        row for text in texts or ["nothing"] for row in textwrap.wrap(text[: _COLUMN * _MOST_ROWS], _COLUMN)
    ]
    yield from _at_most(rows, _MOST_ROWS)


def _at_most(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], "…"]


def text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def changed(a: Any, b: Any) -> list[str]:
    found = codec.differences(codec.encode(a), codec.encode(b))
    return [f"{each.path or 'value'}: {contrast(each.recorded, each.now, '{} → {}')}" for each in found]


def prompt_diff(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """A diff of the prompts of two model calls, given as `views.describe_model` returns them."""
    lines = difflib.unified_diff(list(_prompt(a)), list(_prompt(b)), n=1, lineterm="")
    return ["…" if line.startswith("@@") else line[:400] for line in itertools.islice(lines, 3, None)]


def without_ids(message: Any) -> Any:
    """Drops the ids of tool calls, which a provider makes up anew in every run."""
    if isinstance(message, list):
        return [without_ids(each) for each in message]
    if not isinstance(message, dict):
        return message
    kept = {key: value for key, value in message.items() if key not in _IDS}
    return {key: value if key in _PAYLOADS else without_ids(value) for key, value in kept.items()}


def _prompt(model: dict[str, Any]) -> Iterator[str]:
    yield f"model: {model['requested_model']}"
    yield from (f"{name}: {text(value)}" for name, value in model["parameters"].items())
    yield from (f"tool: {text(tool)}" for tool in model.get("tools", ()))
    for message in model["messages"]:
        role, content = message.get("role"), message.get("content")
        parts = content if isinstance(content, list) else [] if content is None else [content]
        for part in parts:
            said = part.get("text", part) if isinstance(part, dict) else part
            yield from (
                f"{role}: {line}" for line in (said.splitlines() if isinstance(said, str) else [text(said)])
            )
        if rest := {key: value for key, value in message.items() if key not in ("role", "content")}:
            yield f"{role}: {text(rest)}"


def fingerprints_of(a: Log, b: Log) -> list[dict[str, str]]:
    """Each run's fingerprints of secrets, by placeholder. One run's are of no use if the other has none."""
    ours, theirs = (
        {name: each for event in log.events() for name, each in event.fingerprints.items()} for log in (a, b)
    )
    if not (ours and theirs):
        return [{}, {}]
    # A rerun gives its parent's placeholder only to the same secret, or to today's value of that setting.
    if _is_parent(a, b):
        theirs |= ours
    elif _is_parent(b, a):
        ours |= theirs
    return [ours, theirs]


def _is_parent(log: Log, child: Log) -> bool:
    parent = child.start.parent
    # Not by its head, which changes when it is amended. A rerun keeps its parent's seed.
    return parent is not None and parent.run == log.id and child.start.seed == log.start.seed


def identity(placeholder: str, fingerprints: Mapping[str, str]) -> str:
    """A key that placeholders of the same secret share. A variable keeps it when its value changes."""
    label = placeholder.removeprefix("__secret_")
    if re.match("[A-Z]+[_A-Z]", label):
        return label
    return fingerprints.get(placeholder) or label.rstrip("0123456789_")


def unlike(a: str, b: str, ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """A line for each placeholder that both texts have, and that is not the same secret in both."""
    lines = []
    for name in sorted({found[0] for found in PLACEHOLDER.finditer(a)}):
        if name in b and name in ours and name in theirs and identity(name, ours) != identity(name, theirs):
            # A fingerprint begins with the name of its key.
            has_one_key = ours[name].partition(":")[0] == theirs[name].partition(":")[0]
            how = "stands for another secret in each run" if has_one_key else _BY_TWO_KEYS
            lines.append(f"{name} {how}.")
    return lines
