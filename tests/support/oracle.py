"""Compares what `explore` says of a small program with what happens in its real orders."""

import itertools
import json
import random

import attrs

from support import every_order, small_programs
from support.every_order import Ending

# A process for each program would take most of the time.
RECORD_AND_EXPLORE = """\
import attrs, importlib, json, os, sys
import redrive

top = os.getcwd()
for name, order in json.loads(sys.argv[1]).items():
    os.chdir(folder := os.path.join(top, name))
    sys.path[0] = folder
    program = importlib.import_module(name)
    program.World.order = order
    run = redrive.record(program.main, backend="asyncio")
    recorded = {"result": run.result, "values": dict(program.World.values)}
    report = redrive.explore(run, bound=50, runs=2000, seed=0, jobs=1)
    print(json.dumps(recorded | {"report": attrs.asdict(report) | {"text": str(report)}}), flush=True)
    del sys.modules[name]
"""
_NAMES = (f"program_{number}" for number in itertools.count())


@attrs.frozen
class Case:
    """A program, how each of its orders ends, and the passing one that is to be recorded."""

    program: small_programs.Program
    endings: list[Ending]
    recorded: Ending

    @property
    def errors(self):
        return {_headline(each.error) for each in self.endings if each.error}

    @property
    def other_writes(self):
        """An order that raised was cut short, so the writes that it lacks do not count."""
        usual, files = self.recorded.writes, self.recorded.files
        return [
            each
            for each in self.endings
            if (each.writes - usual if each.error else (each.writes, each.files) != (usual, files))
        ]


def _headline(error):
    """An assertion's message says which it is. Any other's has the folder in it."""
    return f"AssertionError: {error}" if isinstance(error, AssertionError) else type(error).__name__


def case_for(seed, folder):
    """The program of an odd seed has an order that fails, and that of an even seed has none."""
    rng = random.Random(seed)
    share_of_files = (0, 1, 0.5)[seed % 3]
    most_orders = 30 if seed >= 1000 else 6 if seed >= 20 or seed % 6 == 3 else 4
    while True:
        program = small_programs.generate(rng, share_of_files, most_orders)
        endings = every_order.every_ending(program, folder)
        if passing := [each for each in endings if not each.error]:
            case = Case(program, endings, rng.choice(passing))
            if bool(case.errors or case.other_writes) == seed % 2:
                return case


def explore(cases, project):
    """Records each case's chosen order, and gives the reports as dicts, each with its text."""
    named = {next(_NAMES): case for case in cases}
    for name, case in named.items():
        every_order.reset(project.write(f"{name}/{name}.py", case.program.source).parent, case.program.files)
    orders = json.dumps({name: case.recorded.order for name, case in named.items()})
    printed = project.python("-c", RECORD_AND_EXPLORE, orders, timeout=60 + 30 * len(named)).stdout
    said = [json.loads(line) for line in printed.splitlines()]
    for (name, case), each in zip(named.items(), said, strict=True):
        # The recording must be the order that the others are judged against.
        found = each["result"], each["values"], every_order.files_in(project.folder / name)
        assert found == (case.recorded.result, case.recorded.values, case.recorded.files), case.program
    return [each["report"] for each in said]


def sure_findings(report):
    return [each for each in report["failures"] if not each["assumed"]]


def disagreements(case, report):
    if report["verdict"] == "exhausted" and report["bound"] is None:
        for error in sorted(case.errors):
            yield f"It says exhausted, but an order raises {error}."
        for ending in case.other_writes[:1]:
            yield f"It says exhausted, but order {ending.order} writes {list(ending.writes.elements())}."
    for finding in sure_findings(report):
        if finding["kind"] == "exception":
            is_real = finding["error"].startswith(tuple(case.errors))
        else:
            is_real = finding["kind"].endswith("write") and case.other_writes
        if not is_real:
            yield f"No order has this {finding['kind']}, which is not marked as assumed: {finding['error']}"
