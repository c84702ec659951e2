"""The decision level: the same tools, arguments and steps, in any order within one turn of a model.

Agents that work side by side are compared one by one, since who finishes first is no decision.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence

from redrive._compare.acts import Act, act_of, unordered_difference
from redrive._compare.difference import Difference
from redrive._compare.secrets import fingerprints_of
from redrive._describe import views
from redrive.engine.history import exchanges
from redrive.engine.reexecute.arguments import is_ignored, without
from redrive.store.log import Log

Turns = list[list[Act]]
_DECIDED = ("tool", "http", "query", "process")
# Frameworks have the model give its result through these.
_RESULTS = ("final_result", "final_answer")


def first_difference(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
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
