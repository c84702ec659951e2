"""`harness.py MODULE record N` or `harness.py MODULE replay`, for the module's `EXAMPLES`.

Its `remembering`, whose tools change the agent's memory, is recorded as it is and with them opened.
"""

import contextlib
import copy
import importlib
import io
import json
import sys
import traceback
from pathlib import Path

import redrive


def outcome(make):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run = None
        try:
            run = make()
            result, error = copy.deepcopy(run.result), None
        except BaseException:
            result, error = None, traceback.format_exc()
    return run, {"printed": printed.getvalue(), "result": result, "error": error, "notes": run and run.notes}


def record(example, id, **options):
    run, report = outcome(lambda: redrive.record(example, id=id, **options))
    events = list(run.events())
    names = {event.seq: event.name for event in events if event.kind == "call"}
    marks = [event for event in events if event.kind == "mark"]
    return report | {
        "order": [[each.task, names[each.call]] for each in events if each.kind == "result"],
        "tags": run.tags,
        "steps": [mark.name for mark in marks if mark.type == "enter"],
        "tools": [
            {"name": call.name, "args": call.args, "status": call.status, "effect": call.effect}
            for call in run.calls()
            if call.type == "tool"
        ],
    }


def replay(id):
    """Here, so that later runs are replayed warm. Each fork would also load the framework's parts anew."""
    report = outcome(lambda: redrive.replay(id, in_process=True))[1]
    # The test has removed the ledger, which an MCP server's script names.
    expected = "Unguarded", "replayed as recorded: ledger.txt. "
    notes = report["notes"] and [
        each for each in report["notes"] if not any(map(each.__contains__, expected))
    ]
    return report | {"notes": notes}


def times(example, count):
    """Starting a server takes seconds, so a quick run of the tests does that once."""
    if getattr(example, "is_too_new", False):
        return 0
    return 1 if count <= 3 and example.__name__.endswith("stdio") else count


def main(module, mode, count=0):
    module, path = importlib.import_module(module), Path("report.json")
    if mode == "record":
        report = {
            example.__name__: [
                record(example, f"{example.__name__}-{n}") for n in range(times(example, int(count)))
            ]
            for example in module.EXAMPLES
        }
        if example := getattr(module, "remembering", None):
            report["opaque"] = [record(example, "opaque-0")]
            report["opened"] = [record(example, f"opened-{n}", open=["in_*"]) for n in range(int(count))]
    else:
        # Backwards, so that what was recorded warm is replayed cold, and the other way round.
        report = {}
        for name, runs in reversed(json.loads(path.read_text()).items()):
            report[name] = [replay(f"{name}-{n}") for n in reversed(range(len(runs)))][::-1]
        # As an edit to the code would.
        module.ORDER += 1
        report["edited"] = replay(f"{module.EXAMPLES[0].__name__}-0")
    path.write_text(json.dumps(report, default=repr))


if __name__ == "__main__":
    main(*sys.argv[1:])
