"""`worker.py RECORDER STORE synced|unsynced` does the jobs on its standard input, and times each."""

import json
import os
import pkgutil
import resource
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from recorders import Bare
from works import Job

RECORDERS = {
    "bare": "recorders:Bare",
    "bare HTTP": "recorders:BareHttp",
    "LMDB": "recorders:Lmdb",
    "redrive": "recorders:Redrive",
    "reeltime": "recorders:Reeltime",
    "vcrpy": "recorders:Vcrpy",
    "cassetter": "recorders:Cassetter",
    "Retrace": "recorders:Retrace",
    "DBOS": "with_dbos:Dbos",
    "LangGraph": "with_langgraph:LangGraph",
}


def timed(recorder: Bare, mode: str, job: Job) -> dict[str, Any]:
    agent = job.agent(recorder)
    began, cpu = time.perf_counter(), time.process_time()
    result = getattr(recorder, mode)(agent, job)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    if mode == "replay":
        seconds = recorder.replay_seconds or seconds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"result": result, "seconds": seconds, "cpu": cpu, "peak_bytes": peak}


def main(name: str, store: str, durability: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    recorder = pkgutil.resolve_name(RECORDERS[name])(Path(store), synced=durability == "synced")
    for line in sys.stdin:
        mode, job = json.loads(line)
        try:
            answer = timed(recorder, mode, Job(**job))
        except BaseException as error:
            traceback.print_exc()
            answer = {"error": repr(error)[:300]}
        print(json.dumps(answer), file=answers, flush=True)


main(*sys.argv[1:])
