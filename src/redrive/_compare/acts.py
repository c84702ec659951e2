"""What an agent did, without its prose: the things that the decision and outcome levels compare."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from redrive._compare.difference import Difference, Side, changed, text
from redrive._compare.secrets import identity, unlike
from redrive.engine.matching.questions import is_bookkeeping
from redrive.engine.reexecute.arguments import is_ignored, plain, without
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.store.events import Event


class Act(NamedTuple):
    seq: int
    task: str
    name: str
    args: Any
    # By placeholder, since two runs need not know a secret by the same name.
    fingerprints: Mapping[str, str] = {}

    @property
    def key(self) -> str:
        return PLACEHOLDER.sub(lambda found: identity(found[0], self.fingerprints), self.text)

    @property
    def text(self) -> str:
        return text([self.name, self.args])

    def __str__(self) -> str:
        if not isinstance(self.args, dict):
            return self.name if self.args is None else f"{self.name} {text(self.args)}"
        return f"{self.name}({', '.join(f'{name}={text(value)}' for name, value in self.args.items())})"


def act_of(call: Event, ignore: Sequence[str]) -> Act | None:
    """None for a call that is ignored, or is a framework's own bookkeeping."""
    type, name = call.data["type"], call.data["name"]
    if "inner" in call.data or is_bookkeeping(name) or is_ignored((name,), ignore):
        return None
    args = plain(type, name, call.data["args"])
    if type == "http" or (type == "model" and isinstance(args, dict)):
        args = {key: value for key, value in args.items() if key not in ("method", "headers")}
    return Act(call.seq, call.task, name, without(args, ignore, (name,)))


def unordered_difference(what: str, a: Sequence[Act], b: Sequence[Act]) -> Difference | None:
    only_a, only_b = _less(a, b), _less(b, a)
    if not (only_a or only_b):
        return None
    twins = ((one, other) for one in only_a for other in only_b if one.name == other.name)
    details = next((_details(one, other) for one, other in twins), [])
    return Difference(what, _side(only_a), _side(only_b), details)


def _details(one: Act, other: Act) -> list[str]:
    secrets = unlike(one.text, other.text, one.fingerprints, other.fingerprints)
    return [*changed(one.args, other.args), *secrets]


def _less(acts: Iterable[Act], others: Iterable[Act]) -> list[Act]:
    left, extra = collections.Counter(act.key for act in others), []
    for act in acts:
        left[act.key] -= 1
        if left[act.key] < 0:
            extra.append(act)
    return extra


def _side(acts: list[Act]) -> Side:
    return Side(acts[0].seq, acts[0].task, list(map(str, acts))) if acts else Side(None, "", [])
