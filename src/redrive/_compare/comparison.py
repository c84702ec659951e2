"""Compares two logs at a chosen level, and reports the first difference with each run's use of models."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import attrs

from redrive._compare import exact, levels
from redrive._compare.difference import Difference, prompt_diff, without_ids
from redrive._describe import views
from redrive.engine.events.call_index import exchanges
from redrive.engine.logs.history import notes_of
from redrive.store.errors import RedriveError
from redrive.store.events import CallEvent, EndEvent, MarkType
from redrive.store.log import Log

Level = Literal["exact", "decision", "outcome"]
_LEVELS = {
    "exact": exact.first_difference,
    "decision": levels.first_other_decision,
    "outcome": levels.first_other_outcome,
}


@attrs.frozen
class Usage:
    """The totals of a run's model calls."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # From each call to its last answer, summed.
    model_seconds: float = 0


@attrs.frozen
class Comparison:
    """The result of comparing two runs. `str()` gives the report.

    `verdict` is "same", "differs", or "unchecked" if a log lacks too much.
    """

    a: str
    b: str
    level: str
    verdict: str
    difference: Difference | None
    # The first prompt that differs, as a diff of its messages.
    prompt: list[str]
    usage: tuple[Usage, Usage]
    # What the logs lack, if no difference was found.
    unchecked: list[str] = attrs.Factory(list)

    @property
    def same(self) -> bool:
        return self.verdict == "same"

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        how = {"same": "are the same", "differs": "differ"}.get(self.verdict, "can be compared only in part")
        yield f"Runs {self.a} and {self.b} {how} at the {self.level} level."
        yield from (f"  {text}" for text in self.unchecked)
        if self.difference:
            yield from self.difference._lines(self.a, self.b)
        if self.prompt:
            yield "The first prompt that differs:"
            yield from (f"  {line}" for line in self.prompt[:20])
        a, b = self.usage
        if a.model_calls or b.model_calls:
            yield (
                f"Model calls: {a.model_calls:,} → {b.model_calls:,}. "
                f"Tokens in: {_change(a.input_tokens, b.input_tokens)}, "
                f"out: {_change(a.output_tokens, b.output_tokens)}. "
                f"Latency: {_change(a.model_seconds, b.model_seconds, '.2f', ' s')}."
            )


def _change(a: float, b: float, form: str = ",", unit: str = "") -> str:
    return f"{a:{form}}{unit} → {b:{form}}{unit}" + (f" ({b / a - 1:+.0%})" if a and a != b else "")


def compare_logs(
    a: Log,
    b: Log,
    level: Level,
    ignore: Sequence[str] = (),
    judge: Callable[[], Difference | None] | None = None,
) -> Comparison:
    if level not in _LEVELS:
        raise RedriveError(f"level must be one of {', '.join(_LEVELS)}, not {level!r}.")
    # This also refuses a log whose events are malformed.
    lacks = list(dict.fromkeys([*_lacks(a), *_lacks(b)]))
    is_judged = judge is not None and level == "outcome"
    difference = None if is_judged else _LEVELS[level](a, b, ignore)
    if judge and not difference:
        difference = judge()
    prompt = _first_prompt(a, b) if difference and level != "exact" else []
    unchecked = [] if difference or is_judged else lacks
    verdict = "differs" if difference else "unchecked" if unchecked else "same"
    return Comparison(a.id, b.id, level, verdict, difference, prompt, (usage_of(a), usage_of(b)), unchecked)


def _lacks(log: Log) -> Iterator[str]:
    yield from (f"In {log.id}, {text}" for text in notes_of(log, (MarkType.LEAK, MarkType.UNCHECKED)))
    if log.gap is None and not isinstance(log.last, EndEvent):
        yield f"The log of {log.id} stops before its run did."


def _first_prompt(a: Log, b: Log) -> list[str]:
    """The diff of the first prompt that differs. Calls are paired by their task and their place in it."""
    ours, theirs = (
        {
            (each.task, each.name, each.ordinal): each
            for each in log.events()
            if isinstance(each, CallEvent) and each.type == "model" and not each.inner
        }
        for log in (a, b)
    )
    pairs = [(call, theirs[place]) for place, call in ours.items() if place in theirs]
    for pair in pairs or itertools.islice(zip(ours.values(), theirs.values(), strict=False), 1):
        one, other = (
            model and model | {"messages": without_ids(model["messages"])}
            for model in map(views.describe_model, pair)
        )
        if one and other and (lines := prompt_diff(one, other)):
            return lines
    return []


def usage_of(log: Log, *, only_live: bool = False) -> Usage:
    calls = input_tokens = output_tokens = 0
    seconds = 0.0
    for each in exchanges(log.events()):
        call = each.call
        if call.type == "model" and not (only_live and call.label != "live"):
            model = views.model_of(each) or {}
            calls += 1
            input_tokens += model.get("input_tokens") or 0
            output_tokens += model.get("output_tokens") or 0
            seconds += [call, *each.answers][-1].time - call.time
    return Usage(calls, input_tokens, output_tokens, round(seconds, 6))
