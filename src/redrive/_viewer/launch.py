"""`redrive ui`."""

import contextlib
import gc
import os
import secrets
import socket
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn

from redrive._describe.json_text import parsed
from redrive._settings import settings
from redrive._viewer.run_cache import RunCache
from redrive._viewer.running import Runner
from redrive._viewer.server import application
from redrive.store.errors import RedriveError
from redrive.store.signing import keys

# MERGED: The report of an eval, as `redrive eval --json` prints it.


def read_report(file: str) -> dict[str, Any]:
    try:
        report = parsed(Path(file).read_bytes())
    except OSError as error:
        raise RedriveError(f"{file} cannot be read: {error.strerror}.") from None
    match report:
        case {"level": str(level), "tokens": int(tokens), "cases": list(cases)} if all(map(_is_case, cases)):
            return {"name": file, "level": level, "tokens": tokens, "cases": cases}
    raise RedriveError(f"{file} is no report of an eval. To make one: redrive eval PATH --json > FILE")


def _is_case(case: Any) -> bool:
    match case:
        case {
            "golden": str(),
            "verdict": str(),
            "why": str(),
            "rate": {"interval": list()},
            "trials": list(),
        }:
            return True
    return False


def serve(
    store: str | None,
    *,
    announce: Callable[[str], None],
    run: str | None,
    port: int,
    report: str | None,
    key: str | None,
    allow_run: bool,
    fakes: str | None,
    as_recorded: bool,
    trust: bool,
) -> None:
    """`announce` is given the address once requests to it will be answered."""
    if not allow_run and (fakes or as_recorded or trust):
        raise RedriveError("--fakes, --as-recorded and --trust are about running code: add --allow-run.")
    opened, fields = settings(store).store, {"token": secrets.token_urlsafe(24)}
    results = read_report(report) if report else None
    bundles = [case["golden"] for case in results["cases"]] if results else []
    if key:
        keys.public_key(key)
    if run is not None:
        with opened.open(run) as log:
            # `last` may soon be another run.
            fields["run"] = run if log.imported and os.path.isfile(run) else log.id
        bundles.append(fields["run"])
    elif results:
        fields["eval"] = "1"
    runner = Runner(opened, fakes, as_recorded, trust) if allow_run else None
    shelf = RunCache(opened, bundles, key)
    app = application(fields["token"], shelf, runner, results)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=1
    )
    with _listening(port) as listener, contextlib.closing(runner) if runner else contextlib.nullcontext():
        # A run is many objects with no cycles, and looking among them for some nearly doubles its reading.
        gc.set_threshold(1_000_000)
        if run is not None:
            shelf.reading(fields["run"])
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?{urllib.parse.urlencode(fields)}")
        uvicorn.Server(config).run([listener])


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise RedriveError(f"Port {port} cannot be used: {cause}. Choose another with --port.") from None
