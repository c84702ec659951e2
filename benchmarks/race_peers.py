"""Three of the known bugs in the harnesses that frontrun and detangle need. `races.py` runs this.

python benchmarks/race_peers.py PEER BUG SEED prints the schedules to the first failure, or 0.
"""

import asyncio
import sys

MOST = 1000


class DoubleRefund:
    def __init__(self):
        self.refunded, self.receipts = False, 0

    async def settle(self, seconds):
        await asyncio.sleep(seconds)
        if not self.refunded:
            await asyncio.sleep(0.002)
            self.receipts += 1
            self.refunded = True

    def workers(self):
        return [self.settle(0.005), self.settle(0.025)]

    def holds(self):
        return self.receipts == 1


class PairedByCompletion:
    def __init__(self):
        self.texts = []

    async def forecast(self, city, seconds):
        await asyncio.sleep(seconds)
        self.texts.append(city)

    def workers(self):
        return [self.forecast(*each) for each in [("Leeds", 0.004), ("Lyon", 0.014), ("Lodz", 0.045)]]

    def holds(self):
        return self.texts == ["Leeds", "Lyon", "Lodz"]


class LostWakeUp:
    def __init__(self):
        self.ready = asyncio.Condition()

    async def write(self):
        await asyncio.sleep(0.020)
        async with self.ready:
            self.ready.notify()

    async def review(self):
        await asyncio.sleep(0.005)
        async with self.ready:
            await self.ready.wait()

    def workers(self):
        return [self.write(), self.review()]

    def holds(self):
        return True


BUGS = {"b2_flag_asyncio": DoubleRefund, "b5_asyncio": PairedByCompletion, "b8_asyncio": LostWakeUp}


def with_detangle(bug, seed):
    import detangle

    async def test():
        state = bug()
        await asyncio.gather(*state.workers())
        assert state.holds()

    try:
        # With no jitter it keeps the order that the sleeps give.
        detangle.explore(test, runs=MOST, seed=seed, timer_jitter=0.05, shrink=False, database=False)
    except detangle.BugFound as found:
        return found.report.runs
    return 0


def with_frontrun(bug, seed):
    import frontrun

    def own_work(state, number):
        works = state.workers()
        for other in works[:number] + works[number + 1 :]:
            other.close()
        return works[number]

    def worker(number):
        async def work(state):
            await own_work(state, number)

        return work

    count = len([each.close() for each in bug().workers()])
    options = {"max_executions": MOST, "reproduce_on_failure": 0, "deadlock_timeout": 0.1}
    result = asyncio.run(frontrun.explore(bug, list(map(worker, range(count))), bug.holds, **options))
    return 0 if result.property_holds else result.num_explored


if __name__ == "__main__":
    peer, bug, seed = sys.argv[1:]
    print({"detangle": with_detangle, "frontrun": with_frontrun}[peer](BUGS[bug], int(seed)))
