"""What `--allow-run` allows. The agent's code runs in child processes, never in the server."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import attrs

from redrive._describe import views
from redrive._describe.json_text import as_text, maybe_json
from redrive._viewer.reading import Reading
from redrive.store.errors import RedriveError
from redrive.store.runs import Store

_PYTHON = (sys.executable, "-P", "-m")
_PATIENCE = 5


@attrs.define
class Runner:
    store: Store
    fakes: str | None = None
    as_recorded: bool = False
    trust: bool = False
    # One debugger at a time, and the run and the head that it has open.
    _inspector: subprocess.Popen[str] | None = attrs.field(init=False, default=None)
    _inspected: tuple[str, str] | None = attrs.field(init=False, default=None)
    _lock: threading.Lock = attrs.field(init=False, factory=threading.Lock)

    def state(self, ref: str, head: str, place: tuple[int, str | None, int | None]) -> Any:
        """`place` is an event, and perhaps a task and a level of its stack."""
        with self._lock:
            if self._inspector is None or self._inspected != (ref, head):
                self.close()
                options = {
                    "store": str(self.store.path),
                    "as_recorded": self.as_recorded,
                    "trust": self.trust,
                }
                command = [*_PYTHON, "redrive._viewer.inspector", json.dumps([ref, options])]
                pipe = subprocess.PIPE
                self._inspector = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
                self._inspected = ref, head
            child = self._inspector
            assert child.stdin and child.stdout
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(place), file=child.stdin, flush=True)
            if not (line := child.stdout.readline()):
                self.close()
                raise RedriveError("The debugger ended. Its last words are where `redrive ui` runs.")
        if "error" in (answer := json.loads(line)):
            raise RedriveError(answer["error"])
        return answer

    def close(self) -> None:
        child, self._inspector = self._inspector, None
        if child:
            try:
                # This ends its input, and with that its session.
                child.communicate(timeout=_PATIENCE)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    def fork(self, ref: str, seq: int, value: str, *, live: bool) -> dict[str, str]:
        """There is no way to name `--live` or `--live-write` from here, so no tool's body runs."""
        try:
            json.loads(value)
        except (ValueError, RecursionError) as error:
            raise RedriveError(f"The result is not JSON: {error}. Text goes in double quotes.") from None
        id = f"fork-{os.urandom(3).hex()}"
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "result.json")
            file.write_text(value, "utf-8", "surrogatepass")
            command = [
                *(*_PYTHON, "redrive", "fork", f"--store={self.store.path}", f"--id={id}"),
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


def editable(reading: Reading, seq: int) -> str:
    """A call's result, as the JSON that `fork --set` takes."""
    if reading.event(seq).kind != "call":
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
