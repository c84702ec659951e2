"""A session's breakpoints and watches, and the search for the next or the last one that is hit."""

import bisect
import itertools
import os
import re
from collections.abc import Callable

import attrs

from redrive.engine.debug import evaluation
from redrive.engine.debug.index import KINDS, Index
from redrive.engine.debug.navigator import Navigator
from redrive.engine.debug.positions import Position
from redrive.engine.debug.replay_process import EndedEarly
from redrive.engine.debug.search import Breakpoint, Hit, Search
from redrive.engine.debug.watches import Location, Watch
from redrive.store.errors import RedriveError

_LINE = re.compile(r"(?:(.+):)?([0-9]+)")


class Points:
    """The breakpoints and watches, by number. Only conditions, lines and watches need a re-drive to find."""

    def __init__(self, index: Index, navigator: Navigator) -> None:
        self.all: dict[int, Breakpoint | Watch] = {}
        self._index, self._navigator = index, navigator
        self._numbers = itertools.count(1)

    def add_watch(self, expression: str, locations: dict[str, tuple[Location, ...]]) -> Watch:
        watch = Watch(next(self._numbers), expression, locations, self._navigator.position)
        self.all[watch.number] = watch
        return watch

    def add_breakpoint(
        self, what: str, condition: str | None, file: str, lines_of: Callable[[str], list[str]]
    ) -> Breakpoint:
        """`file` is the one that a bare line number is in."""
        if condition is not None:
            evaluation.compiled(condition)
        what = re.sub(rf"^({'|'.join(KINDS)})[:=]", r"\1 ", what.strip())
        if not what:
            where: dict[str, object] = {"seqs": range(self._index.last + 1)}
        elif (line := _LINE.fullmatch(what)) and what.partition(" ")[0] not in KINDS:
            file, number = self._source(line[1]) if line[1] else file, int(line[2])
            _check_has_code(file, number, lines_of(file))
            what, where = f"{os.path.basename(file)}:{number}", {"line": (os.path.realpath(file), number)}
        else:
            what = f"task {what}" if what.startswith("main/") else what
            where = {"seqs": frozenset(self._index.matching(what))}
        point = Breakpoint(next(self._numbers), what, condition, **where)  # type: ignore[arg-type]
        self.all[point.number] = point
        return point

    def _source(self, name: str) -> str:
        setup = self._navigator.setup
        files = {os.path.join(setup.folder, each["path"]) for each in setup.recording.sources.values()}
        ends = tuple(f"/{os.path.normpath(name).lstrip('/')}{suffix}" for suffix in ("", ".py"))
        found = sorted(file for file in files if file.endswith(ends))
        if len(found) != 1:
            raise RedriveError(
                f"The agent has {'several files' if found else 'no file'} of its own named {name}."
            )
        return found[0]

    def seek(self, *, is_backward: bool) -> Hit:
        """The nearest hit, or else the end or the start of the run."""
        here = self._navigator.position
        plain = [
            each
            for each in self.all.values()
            if isinstance(each, Breakpoint) and not (each.line or each.condition)
        ]
        seqs = sorted({seq for each in plain for seq in each.seqs})
        if is_backward:
            at = bisect.bisect_left(seqs, here.seq + bool(here.tick))
            limit = Position(seqs[at - 1] if at else 0)
        else:
            at = bisect.bisect_right(seqs, here.seq)
            limit = Position(seqs[at] if at < len(seqs) else self._index.last)
        hit = (
            Hit(limit)
            if limit == here
            else self._search(min(here, limit), max(here, limit), is_backward, plain)
        )
        if hit is None or (hit.position == limit and not hit.changes):
            numbers = [each.number for each in plain if limit.seq in each.seqs and limit != here]
            return Hit(limit, tuple(sorted([*numbers, *(hit.breakpoints if hit else ())])))
        return hit

    def _search(
        self, start: Position, until: Position, is_backward: bool, plain: list[Breakpoint]
    ) -> Hit | None:
        breakpoints = tuple(
            each for each in self.all.values() if isinstance(each, Breakpoint) and each not in plain
        )
        watches = tuple(each for each in self.all.values() if isinstance(each, Watch))
        if not (breakpoints or watches):
            return None
        search = Search(start, until, is_backward, breakpoints, watches)
        hit = self._as_far_as_it_goes(search)
        if hit and hit.since:
            # It changed between two events. Another re-drive goes through that stretch line by line.
            changed = tuple(each for each in watches if each.number in {c.number for c in hit.changes})
            stretch = Search(hit.since, Position(hit.position.seq), is_backward, (), changed, by_line=True)
            hit = self._as_far_as_it_goes(stretch) or hit
        if hit and hit.since and is_backward:
            # No line of the agent's did it, and stopping after it would find it again and again.
            return attrs.evolve(hit, position=hit.since)
        return hit

    def _as_far_as_it_goes(self, search: Search) -> Hit | None:
        navigator, here = self._navigator, self._navigator.position
        for _ in range(2):
            if navigator.barrier and navigator.barrier.seq < search.until.seq:
                search = attrs.evolve(search, until=Position(navigator.barrier.seq))
            try:
                found = navigator.search(search)
            except EndedEarly as ended:
                # A re-drive that runs no expression shows whose fault it is.
                navigator.go(Position(min(ended.failed.seq + 1, search.until.seq)))
                navigator.go(here)
                report = ended.failed.report
            else:
                if found.hit is None:
                    navigator.warnings += [
                        self._never(number, error) for number, error in found.errors.items()
                    ]
                return found.hit
        if search.watches or any(each.condition for each in search.breakpoints):
            why = "A watch or a condition changes the agent's state"
        else:
            why = "The agent goes another way when it is followed line by line"
        raise RedriveError(f"{why}, which ended the search:\n{report}")

    def _never(self, number: int, error: str) -> str:
        kind = "Watch" if isinstance(self.all[number], Watch) else "The condition of breakpoint"
        return f"{kind} {number} never had a value on the way: {error}"


def _check_has_code(file: str, number: int, lines: list[str]) -> None:
    try:
        codes = [compile("".join(lines), file, "exec", dont_inherit=True)]
    except (SyntaxError, ValueError) as error:
        raise RedriveError(f"{file} cannot be compiled: {error}") from None
    for code in codes:
        if any(line == number for _, _, line in code.co_lines()):
            return
        codes += [each for each in code.co_consts if isinstance(each, type(code))]
    raise RedriveError(f"{os.path.basename(file)} has no code at line {number}.")
