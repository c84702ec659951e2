"""The source of `record --chaos`: the real world, heard in a random order."""

import math
import random
from collections.abc import Sequence

from redrive.engine.run.calls import Call
from redrive.engine.run.own_work import is_in_own_work
from redrive.engine.run.sites import Site
from redrive.engine.run.source import Switches
from redrive.engine.sources.live import Live
from redrive.scheduler import policies, real
from redrive.scheduler.origins import Origin
from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.preemption.switches import LOCK
from redrive.scheduler.task import Task

# Seconds that answers are held for a slower one, and the share of the time left to a deadline.
_LONGEST_HOLD, _SHARE = 1.0, 0.25
# PCT wants the number of picks, which a live run cannot know.
_PICKS = 30


class Chaos(Live):
    """A live source that makes rare orders likely, and the policy of its run.

    It picks which trio task or thread goes next, and switches threads at the user's own locks. It holds an
    answer back for a slower one, for at most a second and a quarter of the time left to the nearest deadline.
    """

    def __init__(self, seed: str) -> None:
        super().__init__()
        self.switches = Switches(frozenset([LOCK]), self._switches)
        rng = self._rng = random.Random(seed)
        self._policy = policies.build("pct" if rng.random() < 0.5 else "random", rng, _PICKS)
        self._awaited: Call | None = None
        self._until = 0.0
        self._is_switching = False
        # Each has been waited for in vain, and may not end until the agent has gone on.
        self._slow: set[Call] = set()

    def pick(self, runnable: Sequence[Runnable]) -> int:
        if self._is_switching and runnable is self._run.scheduler.ready:
            # The last is the thread that has just given way.
            self._is_switching, runnable = False, list(runnable)[:-1]
        # A polling agent needs its others to have their turn.
        return 0 if self._run.scheduler.spins else self._policy.pick(runnable)

    def _switches(self, task: Task, at: str, site: Site, ordinal: int) -> bool:
        is_wanted = site.origin is Origin.PROJECT and self._rng.random() < 0.5 / math.sqrt(ordinal)
        self._is_switching = is_wanted and bool(self._run.scheduler.ready) and not is_in_own_work()
        return self._is_switching

    def _next_in_inbox(self, busy: bool) -> int | None:
        arrived = [admission.data.get("call") for _, admission in list(self.inbox)]
        awaited, self._awaited = self._awaited, None
        if busy or None in arrived:
            return 0
        if awaited is None:
            calls = sorted(self.pending - self._slow, key=lambda call: call.seq)
            if len(calls) < 2:
                return 0
            awaited = calls[self._policy.pick(calls)]
            if awaited.seq not in arrived:
                self._hold()
        if awaited.seq in arrived:
            return arrived.index(awaited.seq)
        if real.monotonic() < self._until:
            self._awaited = awaited
            return None
        self._slow.add(awaited)
        return 0

    def _hold(self) -> None:
        scheduler, now = self._run.scheduler, real.monotonic()
        timer = scheduler.timers.earliest()
        seconds = min(self.inbox[0][0] + _LONGEST_HOLD - now, (timer.deadline - now) * _SHARE if timer else 1)
        self._until = now + seconds
        scheduler.poke_after(seconds)
