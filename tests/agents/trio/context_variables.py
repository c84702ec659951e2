"""A body sees its caller's context, and the user's instruments still work."""

import contextvars

import kit
import trio

import redrive

user = contextvars.ContextVar("user")


class Counter(trio.abc.Instrument):
    spawned = 0

    def task_spawned(self, task):
        self.spawned += task.name.endswith("ask")


@redrive.tool(effect="read")
async def whoami():
    kit.touch()
    await trio.sleep(0.001)
    return user.get()


async def ask(name):
    user.set(name)
    assert await whoami() == name


async def main():
    async with trio.open_nursery() as nursery:
        for name in "abc":
            nursery.start_soon(ask, name)


counter = Counter()
trio.run(main, instruments=[counter])
print(counter.spawned)
