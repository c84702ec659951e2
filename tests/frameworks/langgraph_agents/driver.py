"""Records or replays many runs in one process, since importing the frameworks takes seconds."""

import json
import sys

import examples
import redrive


def report(run):
    events = run.events()
    return {
        "result": repr(run.result),
        "order": [each.task for each in events if each.kind in ("chunk", "result")],
        "steps": [each.name for each in events if each.kind == "mark" and each.type == "enter"],
        "calls": [(each.type, each.name, each.effect, each.args) for each in run.calls()],
        "tags": run.tags,
        "notes": [note for note in run.notes if "Unguarded" not in note],
    }


mode, *ids = sys.argv[1:]
for id in ids:
    try:
        if mode == "record":
            found = report(redrive.record(getattr(examples, id.split("-")[0]), id=id, backend="asyncio"))
        else:
            # Each fork for the guard loads the framework's parts anew, so one run of each example has one.
            found = report(redrive.replay(id, in_process=not id.endswith("-0")))
    except (Exception, redrive.Diverged) as error:
        found = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps({"id": id, **found}, default=repr), flush=True)
