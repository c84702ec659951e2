"""Generates small concurrent programs over a dict behind tools, and over real files."""

import math
import random
import textwrap

import attrs

# `World.turn` only makes the recording take one chosen order. Each call has two turns: to act, and to return.
_WORLD = """\
import asyncio
from pathlib import Path

import redrive

FOLDER = Path()


class World:
    values, order, calls = {}, [], 0

    @classmethod
    async def do(cls, act):
        number, cls.calls = cls.calls, cls.calls + 1
        await cls.turn(number)
        answer = act(cls.values)
        await cls.turn(number)
        return answer

    @classmethod
    async def turn(cls, number):
        await asyncio.sleep(0.001)
        while cls.order[0] != number:
            await asyncio.sleep(0.001)
        del cls.order[0]


@redrive.tool(effect="read")
async def get(key):
    return await World.do(lambda values: values.get(key, 0))


@redrive.tool(effect="write")
async def put(key, value):
    await World.do(lambda values: values.update({key: value}))


@redrive.tool(effect="write")
async def add(key, amount):
    return await World.do(lambda values: values.update({key: values.get(key, 0) + amount}) or values[key])


@redrive.tool(effect="read")
async def pause(name):
    await World.do(lambda values: None)


def write(name, value):
    (FOLDER / name).write_text(str(value))


def append(name, value):
    with open(FOLDER / name, "a") as file:
        file.write(str(value))


def read(name):
    return int((FOLDER / name).read_text())


def exists(name):
    return int((FOLDER / name).exists())
"""
TOOLS, FILE_OPERATIONS = ("get", "put", "add", "pause"), ("write", "append", "read", "exists")
WRITES = ("put", "add", "write", "append")


@attrs.frozen
class Program:
    """Each step is source text, which may use and set its task's `x`. `ending` follows all the tasks."""

    tasks: tuple[tuple[str, ...], ...]
    ending: tuple[str, ...]
    # The files that are there beforehand.
    files: dict[str, str]

    @property
    def source(self):
        names = [f"task_{number}" for number in range(len(self.tasks))]
        gather = f"seen = await asyncio.gather({', '.join(f'{name}()' for name in names)})"
        functions = [
            _function(name, [*steps, "return x"]) for name, steps in zip(names, self.tasks, strict=True)
        ]
        return "\n\n".join(
            [_WORLD, *functions, _function("main", [gather, *self.ending, "return [*seen, x]"])]
        )


def _function(name, steps):
    return f"async def {name}():\n" + textwrap.indent("\n".join(["x = 0", *steps]), "    ") + "\n"


def generate(rng: random.Random, share_of_files, most_orders):
    """`most_orders` limits the orders in which its calls can return, which is what exploring it costs."""
    while True:
        keys = rng.choice(["a", "ab", "abc"])
        tasks = tuple(_task(rng, task, keys, share_of_files) for task in range(rng.randint(2, 3)))
        ending = [_reading(rng, "end", rng.choice(keys), rng.random() < share_of_files)] * (
            rng.random() < 0.3
        )
        files = {f"{key}.txt": "1" for key in keys if share_of_files and rng.random() < 0.6}
        calls = ["".join(steps).count("await") for steps in tasks]
        if 2 <= math.factorial(sum(calls)) // math.prod(map(math.factorial, calls)) <= most_orders:
            return Program(tasks, tuple(ending), files)


def _task(rng, task, keys, share_of_files):
    def thing():
        return rng.choice(keys), rng.random() < share_of_files

    if rng.random() < 0.4:
        # Most real races read a thing and then write it, which chance alone would seldom do.
        plan = zip((True, False), [thing()] * 2, strict=True)
    else:
        plan = [(rng.random() < 0.5, thing()) for _ in range(rng.randint(1, 3))]
    return tuple(_step(rng, f"{task}.{at}", is_read, *on) for at, (is_read, on) in enumerate(plan))


def _step(rng, name, is_read, key, is_on_file):
    step = _reading(rng, name, key, is_on_file) if is_read else _writing(rng, key, is_on_file)
    # A file operation does not wait, so another task can get in before it only at a call.
    return f"await pause({name!r})\n{step}" if is_on_file and rng.random() < 0.7 else step


def _reading(rng, name, key, is_on_file):
    step = f"x = {rng.choice(['read', 'exists'])}('{key}.txt')" if is_on_file else f"x = await get({key!r})"
    if rng.random() < 0.4:
        step += f"\nassert x {rng.choice(['==', '!=', '<=', '>='])} {rng.randint(0, 2)}, 'at {name}'"
    return step


def _writing(rng, key, is_on_file):
    value = rng.choice(["1", "2", "x + 1", "x + 1"])
    if is_on_file:
        step = f"{rng.choice(['write', 'append'])}('{key}.txt', {value})"
    else:
        step = f"{rng.choice(['await put', 'await put', 'await add', 'x = await add'])}({key!r}, {value})"
    return f"if {rng.choice(['x', 'not x'])}:\n    {step}" if rng.random() < 0.25 else step
