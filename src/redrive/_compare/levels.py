"""What an agent did, without its prose: the things that the decision and outcome levels compare."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from redrive._compare.difference import Difference, Side, changed, fingerprints_of, identity, text, unlike
from redrive._describe import views
from redrive._describe.json_text import parsed
from redrive.engine.events import revisions
from redrive.engine.events.call_keys import is_bookkeeping
from redrive.engine.events.effects import runs_remote_tools
from redrive.engine.logs.history import exchanges
from redrive.engine.reexecute.arguments import is_ignored, plain, without
from redrive.engine.run.divergence import error_summary
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.store import codec
from redrive.store.events import Event
from redrive.store.log import Log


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


# MERGED: The decision level: the same tools, arguments and steps, in any order within one turn of a model.
# MERGED:
# MERGED: Agents that work side by side are compared one by one, since who finishes first is no decision.

Turns = list[list[Act]]
_DECIDED = ("tool", "http", "query", "process")
# Frameworks have the model give its result through these.
_RESULTS = ("final_result", "final_answer")


def first_other_decision(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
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
        if difference := unordered_difference("The first decision that differs:", one, other):
            yield difference


def _place(difference: Difference) -> tuple[bool, int]:
    """Something done otherwise says more than something left out, which may only follow from it."""
    return difference.b.seq is None, difference.b.seq or difference.a.seq or 0


def _agents(log: Log, ignore: Sequence[str], fingerprints: dict[str, str]) -> dict[str, Turns]:
    """An agent is a task that asks a model, itself or through the tasks that it starts."""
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
    """Also gives when and where a model's answer began."""
    acts, asked_for, answers = [], [], []
    steps = [each for each in log.events() if each.kind == "mark" and each.data["type"] == "enter"]
    names = {step.data["name"] for step in steps}
    for exchange in exchanges(log.events()):
        call = exchange.call
        names.add(call.data["name"])
        if call.data["type"] in _DECIDED and (act := act_of(call, ignore)):
            acts.append(act)
        elif call.data["type"] == "model" and "inner" not in call.data:
            seq = next((each.seq for each in (*exchange.chunks[:1], exchange.result) if each), call.seq)
            answers.append((seq, call.task))
            model = views.model_of(exchange) if views.is_http(call) else None
            for each in model["reply"]["tool_calls"] if model else ():
                asked_for.append(
                    Act(seq, call.task, each["name"], without(each["arguments"], ignore, (each["name"],)))
                )
    # A handoff, a tool that is opened, or a plain function shows its arguments only in the model's reply.
    called = {act.name for act in acts} | (names - {step.data["name"] for step in steps})
    acts += [act for act in asked_for if act.name not in called and not act.name.startswith(_RESULTS)]
    acts += [Act(step.seq, step.task, f"step {step.data['name']}", None) for step in steps]
    return [act for act in acts if not is_ignored((act.name.removeprefix("step "),), ignore)], answers


# MERGED: The outcome level: the same writes, in any order, and the same structured result.

# Text of more words than this is prose.
_MOST_WORDS = 3


def first_other_outcome(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
    writes = (
        [act._replace(fingerprints=known) for act in _writes(log, ignore)]
        for log, known in zip((a, b), fingerprints_of(a, b), strict=True)
    )
    if difference := unordered_difference("The writes differ:", *writes):
        return difference
    one, other = (without(_result(log), ignore, ()) for log in (a, b))
    if text(one) == text(other):
        return None
    sides = (Side(log.last.seq, "", [_ending(log, result)]) for log, result in ((a, one), (b, other)))
    return Difference("The results differ:", next(sides), next(sides), changed(one, other))


def _is_outcome(call: Mapping[str, Any]) -> bool:
    """What a provider keeps of a conversation is prose, which a model words anew each time."""
    if call["effect"] == "write" and call["type"] == "model":
        match codec.decode(call["args"]):
            case {"body": bytes(body)}:
                return runs_remote_tools(body)
    return bool(call["effect"] == "write")


def _writes(log: Log, ignore: Sequence[str]) -> list[Act]:
    acts, files = [], dict[str, Act]()
    calls = (event for event in log.events() if event.kind == "call" and _is_outcome(event.data))
    for call in calls:
        act = act_of(call, ignore)
        if act and call.data["type"] == "file" and "data" in act.args:
            # Where a buffer was flushed is no outcome.
            files.setdefault(act.name, act._replace(args={"data": ""})).args["data"] += str(act.args["data"])
        elif act and not (call.data["type"] == "file" and act.name.startswith("write ")):
            acts.append(act)
    return [*acts, *files.values()]


def _result(log: Log) -> dict[str, Any]:
    end: Any = log.last.data if log.last.kind == "end" else {"outcome": "incomplete"}
    if end["outcome"] != "ok":
        error = error_summary(end["error"]).partition(":")[0] if "error" in end else None
        return {"outcome": end["outcome"], "error": error}
    value: Any = codec.to_json(end["value"]) if "value" in end else None
    if log.start.data["entry"]["kind"] != "function":
        value = _printed_json(log)
    is_prose = isinstance(value, str) and len(value.split()) > _MOST_WORDS
    return {"outcome": "ok", "result": parsed(value) if is_prose else value}


def _printed_json(log: Log) -> Any:
    """A script's structured result is its whole output, or else its last line, if that is JSON."""
    events = revisions.completed(log.events())
    marks = (each.data for each in events if each.kind == "mark" and each.data["type"] == "output")
    own = (codec.decode(data["value"]) for data in marks if data["stream"] == "stdout" and "call" not in data)
    printed = "".join(own).strip()
    whole = parsed(printed)
    return parsed(printed.rpartition("\n")[2]) if whole is None else whole


def _ending(log: Log, result: dict[str, Any]) -> str:
    if "error" in log.last.data and log.last.data["outcome"] != "ok":
        return f"{log.last.data['outcome']}: {error_summary(log.last.data['error'])}"
    return text(result["result"]) if "result" in result else str(result.get("outcome"))
