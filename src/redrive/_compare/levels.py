"""The decision and outcome levels of comparison, which look at what an agent did and ignore its prose."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from redrive._compare.difference import Difference, Side, changed, fingerprints_of, identity, text, unlike
from redrive._describe import views
from redrive._describe.json_text import parsed
from redrive.engine.events import revisions
from redrive.engine.events.call_index import exchanges
from redrive.engine.events.call_keys import is_bookkeeping
from redrive.engine.events.effects import runs_remote_tools
from redrive.engine.run.divergence import error_summary
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.sources.reorder.arguments import is_ignored, plain, without
from redrive.store import codec
from redrive.store.events import CallEvent, EndEvent, EnterMark, FunctionEntry, OutputMark
from redrive.store.log import Log

# One agent's acts, grouped by the model's answer that they follow.
Turns = list[list["Act"]]
_DECIDED = ("tool", "http", "query", "socket", "message", "rpc", "process")
# Frameworks have the model give its result through these.
_RESULTS = ("final_result", "final_answer")


# Text of more words than this is prose.
_MOST_WORDS = 3


class Act(NamedTuple):
    """Something that the agent did: a call or a step, with the arguments that are compared."""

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


def first_other_decision(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
    """The decision level: the same tools, arguments and steps, in any order within one turn of a model.

    Agents that work side by side are compared one by one, since who finishes first is no decision.
    """
    known = fingerprints_of(a, b)
    ours, theirs = _agents(a, ignore, known[0]), _agents(b, ignore, known[1])
    # A renamed or renumbered task has decided nothing.
    twins = collections.defaultdict(list)
    for path, turns in theirs.items():
        twins[_key(turns)].append(path)
    for path, turns in list(ours.items()):
        if same := twins[_key(turns)]:
            twin = path if path in same else same[0]
            same.remove(twin)
            del ours[path], theirs[twin]
    pairs = [(ours.pop(path), theirs.pop(path)) for path in list(ours) if path in theirs]
    pairs += itertools.zip_longest(ours.values(), theirs.values(), fillvalue=[])
    found = [next(_differences(*pair)) for pair in pairs]
    return min(found, key=_place, default=None)


def _key(turns: Turns) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(sorted(act.key for act in turn)) for turn in turns)


def _differences(a: Turns, b: Turns) -> Iterator[Difference]:
    for one, other in itertools.zip_longest(a, b, fillvalue=list[Act]()):
        if difference := _unordered_difference("The first decision that differs:", one, other):
            yield difference


def _place(difference: Difference) -> tuple[bool, int]:
    """A sort key that puts a changed act before a missing one, which may only follow from the change."""
    return difference.b.seq is None, difference.b.seq or difference.a.seq or 0


def _agents(log: Log, ignore: Sequence[str], fingerprints: dict[str, str]) -> dict[str, Turns]:
    """Each agent's turns, by its task. Here an agent is a task that asks a model, itself or through its
    children.
    """
    acts, answers = _acts(log, ignore)
    acts = [act._replace(fingerprints=fingerprints) for act in acts]
    agents = {"main", *(path for _, task in answers for path in views.upwards(task))}
    found: dict[str, Turns] = {}
    has_new_turn: set[str] = set()
    for _, _, task, act in sorted(
        [*((s, 0, t, None) for s, t in answers), *((a.seq, 1, a.task, a) for a in acts)],
        key=lambda each: each[:2],
    ):
        if act is None:
            has_new_turn.update(views.upwards(task))
            continue
        agent = next((path for path in views.upwards(task) if path in agents), "main")
        if agent in has_new_turn or agent not in found:
            has_new_turn.discard(agent)
            found.setdefault(agent, []).append([])
        found[agent][-1].append(act)
    return found


def _acts(log: Log, ignore: Sequence[str]) -> tuple[list[Act], list[tuple[int, str]]]:
    """Returns the run's acts, and the event and the task at which each answer of a model began."""
    acts, asked_for, answers = [], [], []
    steps = [each for each in log.events() if isinstance(each, EnterMark)]
    names = {step.name for step in steps}
    for exchange in exchanges(log.events()):
        call = exchange.call
        names.add(call.name)
        if call.type in _DECIDED and (act := _act_of(call, ignore)):
            acts.append(act)
        elif call.type == "model" and not call.inner:
            seq = (exchange.chunks[0] if exchange.chunks else exchange.result or call).seq
            answers.append((seq, call.task))
            model = views.model_of(exchange) if views.is_http(call) else None
            for each in model["reply"]["tool_calls"] if model else ():
                asked_for.append(
                    Act(seq, call.task, each["name"], without(each["arguments"], ignore, (each["name"],)))
                )
    # A handoff, a tool that is opened, or a plain function shows its arguments only in the model's reply.
    called = {act.name for act in acts} | (names - {step.name for step in steps})
    acts += [act for act in asked_for if act.name not in called and not act.name.startswith(_RESULTS)]
    acts += [Act(step.seq, step.task, f"step {step.name}", None) for step in steps]
    return [act for act in acts if not is_ignored((act.name.removeprefix("step "),), ignore)], answers


def first_other_outcome(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
    """The outcome level: the same writes, in any order, and the same structured result."""
    writes = (
        [act._replace(fingerprints=known) for act in _writes(log, ignore)]
        for log, known in zip((a, b), fingerprints_of(a, b), strict=True)
    )
    if difference := _unordered_difference("The writes differ:", *writes):
        return difference
    one, other = (without(_result(log), ignore, ()) for log in (a, b))
    if text(one) == text(other):
        return None
    sides = (Side(log.last.seq, "", [_ending(log, result)]) for log, result in ((a, one), (b, other)))
    return Difference("The results differ:", next(sides), next(sides), changed(one, other))


def _is_outcome(call: CallEvent) -> bool:
    """Whether a call is a write that counts. A stored chat does not: a model words it anew each time."""
    if call.effect == "write" and call.type == "model":
        match codec.decode(call.args):
            case {"body": bytes(body)}:
                return runs_remote_tools(body)
    return call.effect == "write"


def _writes(log: Log, ignore: Sequence[str]) -> list[Act]:
    acts, files = [], dict[str, Act]()
    calls = (event for event in log.events() if isinstance(event, CallEvent) and _is_outcome(event))
    for call in calls:
        act = _act_of(call, ignore)
        if act and call.type == "file" and "data" in act.args:
            # Where a buffer was flushed is no outcome.
            files.setdefault(act.name, act._replace(args={"data": ""})).args["data"] += str(act.args["data"])
        elif act and not (call.type == "file" and act.name.startswith("write ")):
            acts.append(act)
    return [*acts, *files.values()]


def _result(log: Log) -> dict[str, Any]:
    if not isinstance(end := log.last, EndEvent):
        return {"outcome": "incomplete", "error": None}
    if end.outcome != "ok":
        return {"outcome": end.outcome, "error": end.error and error_summary(end.error).partition(":")[0]}
    value: Any = end.value and codec.to_json(end.value)
    if not isinstance(log.start.entry, FunctionEntry):
        value = _printed_json(log)
    is_prose = isinstance(value, str) and len(value.split()) > _MOST_WORDS
    return {"outcome": "ok", "result": parsed(value) if is_prose else value}


def _printed_json(log: Log) -> Any:
    """A script's structured result is its whole output, or else its last line, if that is JSON."""
    marks = (each for each in revisions.completed(log.events()) if isinstance(each, OutputMark))
    own = (codec.decode(mark.value) for mark in marks if mark.stream == "stdout" and mark.call is None)
    printed = "".join(own).strip()
    whole = parsed(printed)
    return parsed(printed.rpartition("\n")[2]) if whole is None else whole


def _ending(log: Log, result: dict[str, Any]) -> str:
    if isinstance(end := log.last, EndEvent) and end.error and end.outcome != "ok":
        return f"{end.outcome}: {error_summary(end.error)}"
    return text(result["result"]) if "result" in result else str(result.get("outcome"))


def _act_of(call: CallEvent, ignore: Sequence[str]) -> Act | None:
    """The act for a call, or None if it is ignored or is a framework's own bookkeeping."""
    type, name = call.type, call.name
    if call.inner or is_bookkeeping(name) or is_ignored((name,), ignore):
        return None
    args = plain(type, name, call.args)
    if type == "http" or (type == "model" and isinstance(args, dict)):
        args = {key: value for key, value in args.items() if key not in ("method", "headers")}
    return Act(call.seq, call.task, name, without(args, ignore, (name,)))


def _unordered_difference(what: str, a: Sequence[Act], b: Sequence[Act]) -> Difference | None:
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
