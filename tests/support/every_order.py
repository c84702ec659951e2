"""Runs a small program for real in every order in which its calls can act and return. It uses no redrive."""

import asyncio
import collections
import types

import attrs

from support.small_programs import FILE_OPERATIONS, TOOLS, WRITES

_NO_REDRIVE = types.SimpleNamespace(tool=lambda effect: lambda function: function)


@attrs.frozen
class Ending:
    """How one order ended. `order` has each call's number twice: where it acted, and where it returned."""

    order: tuple[int, ...]
    error: Exception | None
    result: list[int] | None
    writes: collections.Counter
    values: dict[str, int]
    files: dict[str, str]


def every_ending(program, folder):
    """Two orders that reach one state have the same futures, so only the first of them is followed."""
    code = compile(program.source.replace("import redrive\n", ""), "program.py", "exec")
    endings, prefixes, visited = [], [()], set()
    with asyncio.Runner() as runner:
        while prefixes:
            reset(folder, program.files)
            if ending := runner.run(_Execution(code, folder).follow(prefixes.pop(), prefixes, visited)):
                endings.append(ending)
    return endings


def reset(folder, files):
    for path in folder.glob("*.txt"):
        path.unlink()
    for name, text in files.items():
        (folder / name).write_text(text)


def files_in(folder):
    return {path.name: path.read_text() for path in sorted(folder.glob("*.txt"))}


class _Execution:
    """One run of a program, whose calls each wait at a gate before they act and again before they return."""

    def __init__(self, code, folder):
        self._folder, self._gates, self._writes = folder, {}, collections.Counter()
        # All that each task has done and been told, which is all that its future depends on.
        self._histories = collections.defaultdict(list)
        self._globals = names = {"redrive": _NO_REDRIVE}
        exec(code, names)
        self._world = names["World"]
        self._world.turn = self._wait_at_gate
        names["FOLDER"] = folder
        names |= {name: self._watched_tool(names[name]) for name in TOOLS}
        names |= {name: self._watched_file_operation(names[name]) for name in FILE_OPERATIONS}
        do = self._world.do
        self._world.do = lambda act: do(lambda values: self._note(act(values)))

    async def follow(self, prefix, prefixes, visited):
        """Takes `prefix`, and then the first way on each time, leaving the other ways in `prefixes`."""
        main, order = asyncio.create_task(self._globals["main"]()), []
        try:
            while True:
                await _until_idle()
                if main.done():
                    return self._ending(main, order)
                if len(order) < len(prefix):
                    chosen = prefix[len(order)]
                elif (state := self._state()) in visited:
                    return None
                else:
                    visited.add(state)
                    chosen, *others = self._gates
                    prefixes += [(*order, other) for other in others]
                order.append(chosen)
                self._gates.pop(chosen).set_result(None)
        finally:
            left = asyncio.all_tasks() - {asyncio.current_task()}
            for task in left:
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)

    def _ending(self, main, order):
        error = main.exception()
        result = None if error else main.result()
        return Ending(tuple(order), error, result, self._writes, self._world.values, files_in(self._folder))

    def _state(self):
        return repr(
            (sorted(self._histories.items()), sorted(self._world.values.items()), files_in(self._folder))
        )

    async def _wait_at_gate(self, number):
        self._note("gate")
        self._gates[number] = gate = asyncio.get_running_loop().create_future()
        await gate

    def _note(self, what):
        self._histories[asyncio.current_task().get_coro().__name__].append(what)
        return what

    def _note_call(self, function, args):
        self._note((function.__name__, *args))
        if function.__name__ in WRITES:
            self._writes[function.__name__, *args] += 1

    def _watched_tool(self, function):
        async def watched(*args):
            self._note_call(function, args)
            answer = await function(*args)
            self._note("returned")
            return answer

        return watched

    def _watched_file_operation(self, function):
        def watched(*args):
            self._note_call(function, args)
            return self._note(function(*args))

        return watched


async def _until_idle():
    # The longest chain is three passes of the loop: a task ends, `gather` hears of it, and `main` goes on.
    for _ in range(5):
        await asyncio.sleep(0)
