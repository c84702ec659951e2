"""Compares what `explore` says of a small program with what happens in its real orders."""

import json
import random

import attrs

from support import every_order, small_programs
from support.every_order import Ending

RECORD_AND_EXPLORE = """\
import attrs, json, sys
import program, redrive

program.World.order = json.loads(sys.argv[1])
run = redrive.record(program.main, backend="asyncio")
recorded = {"result": run.result, "values": dict(program.World.values)}
report = redrive.explore(run, bound=50, runs=2000, seed=0, jobs=1)
print(json.dumps(recorded | {"report": attrs.asdict(report), "text": str(report)}))
"""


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
        usual = self.recorded.writes
        return [
            each for each in self.endings if (each.writes - usual if each.error else each.writes != usual)
        ]


def _headline(error):
    """An assertion's message says which it is. Any other's has the folder in it."""
    return f"AssertionError: {error}" if isinstance(error, AssertionError) else type(error).__name__


def case_for(seed, folder):
    """Few random programs have a race, so an odd seed draws until one has. Later seeds give larger ones."""
    rng = random.Random(seed)
    share_of_files, most_orders = (0, 1, 0.5)[seed % 3], 4 if seed < 100 else 12 if seed < 1000 else 30
    while True:
        program = small_programs.generate(rng, share_of_files, most_orders)
        endings = every_order.every_ending(program, folder)
        if passing := [each for each in endings if not each.error]:
            case = Case(program, endings, rng.choice(passing))
            if seed % 2 == 0 or case.errors or case.other_writes:
                return case


def explore(case, project):
    """Records the chosen order, and gives the report as a dict, with its text."""
    project.write("program.py", case.program.source)
    every_order.reset(project.folder, case.program.files)
    said = json.loads(project.python("-B", "-c", RECORD_AND_EXPLORE, list(case.recorded.order)).stdout)
    wanted = case.recorded.result, case.recorded.values, case.recorded.files
    assert (said["result"], said["values"], every_order.files_in(project.folder)) == wanted
    return said["report"] | {"text": said["text"]}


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
