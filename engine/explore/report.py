"""An exploration's report: its verdict and its findings."""

import shlex
import textwrap
from collections.abc import Iterator

import attrs

from redrive.engine.events.wording import count

_MOST_LACKING = 3


@attrs.frozen
class Finding:
    """One distinct failure, shrunk to its fewest departures and saved as a run."""

    # The id of the saved run, which `replay` reproduces.
    run: str
    error: str
    # How many schedules had been tried when it first showed.
    found_after: int
    kind: str
    details: list[str]
    # How many schedules failed so.
    schedules: int
    departures: list[str]
    # The passing order and the failing one, row by row, around where they part.
    orders: list[tuple[str, str]]
    # Answers that the recording does not vouch for.
    assumed: list[str]
    # Why its replay in a new process did not hold, if it did not.
    unconfirmed: str | None

    def _lines(self, store: str = "", *, can_run: bool = True) -> Iterator[str]:
        yield from self.error.splitlines()
        yield from (f"    {line}" for line in self.details)
        if not self.departures:
            yield "  It fails in the recorded order too, so this may be no race."
        else:
            yield f"  Found after {count(self.found_after, 'schedule')}. Unlike in the recording:"
        for departure in self.departures:
            yield from f"    - {textwrap.indent(departure, ' ' * 6).lstrip()}".splitlines()
        if self.orders:
            rows = [("recorded order", "failing order"), *self.orders]
            width = max(len(left) for left, _ in rows)
            yield from (f"    {left:<{width}}  │ {right}".rstrip() for left, right in rows)
        yield from (f"  Assumed: {text}" for text in self.assumed)
        if self.kind.endswith("write") and self.kind != "repeated write":
            yield "  If this may differ, name the call, argument or file with --ignore."
        if self.unconfirmed:
            yield "  NOT CONFIRMED in a new process:"
            yield from (f"    {line}" for line in self.unconfirmed.splitlines())
        option = f" --store {shlex.quote(store)}" if store else ""
        if can_run:
            yield f"  To see it again:   redrive replay {self.run}{option}"
            yield f"  To make it a test: redrive pin {self.run} tests{option}"
        else:
            yield f"  For its timeline: redrive show {self.run}{option}"


@attrs.frozen
class Exploration:
    """What `explore` returns. `str()` gives the report.

    `verdict` is "failed", "exhausted", "not_found" or "inconclusive".
    """

    run: str
    verdict: str
    explored: int
    distinct: int
    unanswered: int
    # What the unanswered schedules asked for, and how many did.
    lacking: dict[str, int]
    # How many schedules used an answer that the recording does not vouch for.
    assumed: int
    # What they assumed, and how many did.
    assumptions: dict[str, int]
    # What the live model was asked for.
    tokens: int
    seed: int
    # Every schedule within this many departures was tried. None means every schedule there is.
    bound: int | None
    failures: list[Finding]
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self, store: str = "", *, can_run: bool = True) -> Iterator[str]:
        """`store` is for commands that would not find it. `can_run` is whether they can start the agent."""
        for finding in self.failures:
            yield from finding._lines(store, can_run=can_run)
            yield ""
        yield (
            f"{self._verdict()} Explored {count(self.explored, 'schedule')} of run {self.run}, "
            f"{self.distinct:,} distinct, with seed {self.seed}."
        )
        if self.unanswered:
            yield f"  {self.unanswered:,} unanswered, so neither passed nor failed. The recording lacks:"
            for what, times in list(self.lacking.items())[:_MOST_LACKING]:
                yield f"    {what}, in {times:,}"
            yield "    To answer those, give --answers-from RUN or --fakes MODULE."
        if self.assumed:
            yield f"  {self.assumed:,} rested on what the recording does not vouch for. Assumed:"
            for what, times in list(self.assumptions.items())[:_MOST_LACKING]:
                yield f"    {what}, in {times:,}"
        if self.tokens:
            yield f"  The live model used {count(self.tokens, 'token')}."
        yield from (f"  {note}" for note in self.notes)

    def _verdict(self) -> str:
        if self.failures:
            return f"{count(len(self.failures), 'failure')}."
        if self.verdict == "inconclusive":
            is_all = self.unanswered == self.explored
            return "No schedule could be completed." if is_all else "Inconclusive: too much went unanswered."
        if self.verdict == "not_found":
            return "No failure found."
        within = "" if self.bound is None else f" within {count(self.bound, 'departure')}"
        return f"Exhausted: no schedule{within} fails."
