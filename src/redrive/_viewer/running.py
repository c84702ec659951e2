"""The viewer's features that run the agent, with `--allow-run`. It never runs in the server's process."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from redrive._describe import views
from redrive._describe.json_text import as_text, maybe_json
from redrive._viewer.reading import Reading
from redrive._viewer.values import shown
from redrive._workers.service import Died, Service, ServiceProcess
from redrive.store.errors import RedriveError
from redrive.store.events import CallEvent
from redrive.store.runs import Store

if TYPE_CHECKING:
    from redrive.engine.debug.session import Session

# An event, and perhaps a task and a level of its stack.
Place = tuple[int, str | None, int | None]
# Seconds for the debugger to end its session.
_PATIENCE = 5


@attrs.define
class Runner:
    """Starts the processes that show an agent's state at an event, and that fork a run."""

    store: Store
    fakes: str | None = None
    as_recorded: bool = False
    trust: bool = False
    # One debugger at a time, and the run and the head that it has open.
    _inspector: ServiceProcess | None = attrs.field(init=False, default=None)
    _inspected: tuple[str, str] | None = attrs.field(init=False, default=None)
    _lock: threading.Lock = attrs.field(init=False, factory=threading.Lock)

    def state(self, ref: str, head: str, place: Place) -> Any:
        """Returns the tasks, the stack, the source and the variables at `place`."""
        with self._lock:
            if self._inspector is None or self._inspected != (ref, head):
                self.close()
                store = str(self.store.path)
                open = functools.partial(_inspecting, str(ref), store, self.as_recorded, self.trust)
                self._inspector = ServiceProcess(Service(open, ".", {}), None, shares_stderr=True)
                self._inspected = ref, head
            try:
                return self._inspector.ask(place)
            except Died:
                self.close()
                raise RedriveError(
                    "The debugger ended. Its last words are where `redrive ui` runs."
                ) from None

    def close(self) -> None:
        child, self._inspector = self._inspector, None
        if child:
            child.close(_PATIENCE)

    def fork(self, ref: str, seq: int, value: str, *, live: bool) -> dict[str, str]:
        """Forks the run with another result at `seq`. No tool's body runs: `--live` cannot be given here."""
        try:
            json.loads(value)
        except (ValueError, RecursionError) as error:
            raise RedriveError(f"The result is not JSON: {error}. Text goes in double quotes.") from None
        id = f"fork-{os.urandom(3).hex()}"
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "result.json")
            file.write_text(value, "utf-8", "surrogatepass")
            command = [
                *(sys.executable, "-P", "-m", "redrive", "fork", f"--store={self.store.path}", f"--id={id}"),
                *(f"--at={seq}", f"--set={seq}={file}", f"--models={'live' if live else 'recorded'}"),
                *[f"--fakes={self.fakes}"] * bool(self.fakes),
                *["--trust"] * self.trust,
                *("--", ref),
            ]
            quiet = subprocess.DEVNULL
            done = subprocess.run(command, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE, check=False)
        said = done.stderr.decode(errors="replace").strip()
        # What comes before redrive's own words is the agent's.
        _, made, report = said.rpartition(f"redrive: made run {id}")
        if not made:
            raise RedriveError(
                said.removeprefix("redrive: ") or f"The fork ended with code {done.returncode}."
            )
        return {"id": id, "report": f"Made run {id}{report}"}


@contextlib.contextmanager
def _inspecting(ref: str, store: str, as_recorded: bool, trust: bool) -> Iterator[Callable[[Place], Any]]:
    """The service behind `Runner.state`: a debugging session on one run, opened at the first request."""
    from redrive._api.debug import debug

    # Ctrl-C is for the server, which then ends this process's input.
    signal.signal(signal.SIGINT, lambda *_: None)
    with contextlib.ExitStack() as stack:
        open = functools.partial(debug, ref, store=store, as_recorded=as_recorded, trust=trust)
        session = functools.cache(lambda: stack.enter_context(open()))

        def answer(place: Place) -> Any:
            try:
                return _state(session(), *place)
            except RedriveError as error:
                # Returned, since a service that raises ends.
                return RedriveError(str(error))

        yield answer


def _state(session: "Session", seq: int, task: str | None, level: int | None) -> dict[str, Any]:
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


def editable(reading: Reading, seq: int) -> str:
    """A call's result, as the JSON that `fork --set` takes."""
    if not isinstance(reading.event(seq), CallEvent):
        raise RedriveError(f"Event {seq} is no call.")
    exchange = reading.exchange(seq)
    if not views.is_http(exchange.call):
        value = views.answer_of(exchange)
    elif model := views.model_of(exchange):
        value = model["reply"]
    else:
        reply = views.reply_of(exchange)
        value = {"status": reply.status or 200, "body": maybe_json(reply.body.decode(errors="replace"))}
    return as_text(value)
