"""Whether a placeholder in one run and one in another stand for the same secret."""

import re
from collections.abc import Mapping

from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.store.log import Log

_BY_TWO_KEYS = "stands for another secret in each run, or was recorded by two users"


def fingerprints_of(a: Log, b: Log) -> list[dict[str, str]]:
    """Of each, by placeholder. One run's are of no use if the other has none."""
    ours, theirs = (
        {name: each for event in log.events() for name, each in event.data.get("fingerprints", {}).items()}
        for log in (a, b)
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
    parent = child.start.data.get("parent") or {}
    # Not by its head, which changes when it is amended. A rerun keeps its parent's seed.
    return parent.get("run") == log.id and child.start.data["seed"] == log.start.data["seed"]


def identity(placeholder: str, fingerprints: Mapping[str, str]) -> str:
    """A variable is the same secret though its value has been changed."""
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
