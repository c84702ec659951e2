"""A process with a debugging session on one run. It answers each line of JSON with another."""

import contextlib
import functools
import json
import os
import signal
import sys
from typing import Any

import attrs

from redrive._api.debug import debug
from redrive._viewer.values import shown
from redrive.engine.debug.session import Session
from redrive.store.errors import RedriveError


def _state(session: Session, seq: int, task: str | None, level: int | None) -> dict[str, Any]:
    stop = session.stop if task and session.seq == seq else session.goto(seq)
    if task:
        session.select(task, level)
    return {
        "seq": session.seq,
        "task": session.task,
        "level": session.level,
        "tasks": list(map(attrs.asdict, session.tasks())),
        "stack": list(map(attrs.asdict, session.where())),
        "lines": session.source(),
        "variables": [[name, shown(text)] for name, text in session.locals().items()],
        "notes": [*filter(None, [stop.failure]), *stop.notes],
    }


def main() -> None:
    ref, options = json.loads(sys.argv[1])
    # Ctrl-C is for the server, which then ends this process's input.
    signal.signal(signal.SIGINT, lambda *_: None)
    # Re-drives inherit the standard streams, and must neither read questions nor print among answers.
    questions, answers = open(os.dup(0)), open(os.dup(1), "w")  # noqa: SIM115
    with open(os.devnull, "r+") as nothing:
        for descriptor in (0, 1):
            os.dup2(nothing.fileno(), descriptor)
    with questions, answers, contextlib.ExitStack() as stack:
        session = functools.cache(lambda: stack.enter_context(debug(ref, **options)))
        for line in questions:
            try:
                answer = _state(session(), *json.loads(line))
            except RedriveError as error:
                answer = {"error": str(error)}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
