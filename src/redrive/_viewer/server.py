"""The viewer's local web server, behind `redrive ui`: it serves the page and answers its requests."""

import contextlib
import gc
import hmac
import json
import os
import re
import secrets
import socket
import typing
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redrive._compare.comparison import Level
from redrive._describe.json_text import parsed
from redrive._settings import settings
from redrive._viewer import alignment, details, page, running
from redrive._viewer.resources import RESOURCES
from redrive._viewer.run_cache import RunCache
from redrive._viewer.running import Runner
from redrive.engine.events import validation
from redrive.store import keys
from redrive.store.errors import RedriveError

# Any port, since a tunnel may change it.
_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")


_MOST_RUNS = 100_000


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
    """Serves until it is interrupted. `announce` is given the address once requests will be answered."""
    if not allow_run and (fakes or as_recorded or trust):
        raise RedriveError("--fakes, --as-recorded and --trust are about running code: add --allow-run.")
    opened, fields = settings(store).store, {"token": secrets.token_urlsafe(24)}
    results = _read_report(report) if report else None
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
    cache = RunCache(opened, bundles, key)
    app = application(fields["token"], cache, runner, results)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=1
    )
    with _listening(port) as listener, contextlib.closing(runner) if runner else contextlib.nullcontext():
        # A run is many objects with no cycles, and looking among them for some nearly doubles its reading.
        gc.set_threshold(1_000_000)
        if run is not None:
            cache.reading(fields["run"])
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/?{urllib.parse.urlencode(fields)}")
        uvicorn.Server(config).run([listener])


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise RedriveError(f"Port {port} cannot be used: {cause}. Choose another with --port.") from None


def _read_report(file: str) -> dict[str, Any]:
    """Reads and checks the report of an eval, as `redrive eval --json` prints it."""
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


def application(token: str, cache: RunCache, runner: Runner | None, report: dict[str, Any] | None) -> ASGIApp:
    """Builds the ASGI application. Without a `runner`, nothing in it runs the agent's code."""
    answers, html = _Answers(cache, runner, report), "".join(page.frame(connects=True))

    def read_ahead(ref: str) -> None:
        # The page will ask, and be told what is wrong.
        with contextlib.suppress(RedriveError):
            cache.reading(ref, fresh=True)

    def front(request: Request) -> Response:
        ref = request.query_params.get("run")
        return HTMLResponse(html, background=BackgroundTask(read_ahead, ref) if ref else None)

    reads = ("settings", "runs", "search", "comparison", "eval", "editable")
    routes = [
        Route("/", front),
        *(_route(name, getattr(answers, name)) for name in reads),
        *(_route(f"run/{name}", answers.resource(name)) for name in RESOURCES),
        *(_route(name, getattr(answers, name), "POST") for name in ("state", "fork")),
    ]
    return _AccessCheck(Starlette(routes=routes), token)


class _AccessCheck:
    """ASGI middleware that checks the host, the origin and the token, and adds security headers.

    A run holds prompts and customers' data, and any web page can send a request to loopback.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        headers = {
            "content-security-policy": f"{page.policy(connects=True)}; frame-ancestors 'none'",
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cross-origin-resource-policy": "same-origin",
            "cross-origin-opener-policy": "same-origin",
            "cache-control": "no-store",
        }
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers]
            await send(message)

        refusal = self._refusal(Request(scope))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host", "")
        if not _HOST.fullmatch(host):
            return "The viewer answers only to 127.0.0.1 and localhost."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The viewer answers only its own page."
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = bearer or request.query_params.get("token", "")
        if not hmac.compare_digest(given.encode(), self._token.encode()):
            return "The token is missing or wrong. Open the address that `redrive ui` printed."
        return None


class _NotAllowed(RedriveError):
    """A request needs `--allow-run`. Its status is 403."""


def _number(query: QueryParams, name: str, default: int = 0) -> int:
    if not re.fullmatch("[0-9]{1,12}", text := query.get(name, str(default))):
        raise RedriveError(f"{name} must be a whole number, not {text!r}.")
    return int(text)


class _Answers:
    """The handlers of the API. Each takes a request's query, and its body if it has one."""

    def __init__(self, cache: RunCache, runner: Runner | None, report: dict[str, Any] | None) -> None:
        self._cache, self._runner, self._report = cache, runner, report

    def settings(self, query: QueryParams) -> Any:
        store = str(self._cache.store.path)
        return {"store": store, "allowRun": self._runner is not None, "hasEval": self._report is not None}

    def runs(self, query: QueryParams) -> Any:
        return self._cache.runs(
            tags=query.getlist("tag"),
            only=query.get("only", ""),
            age=_number(query, "age"),
            limit=min(_number(query, "limit", 100), _MOST_RUNS),
            text=query.get("text", ""),
            call=query.get("call"),
            trace=query.get("trace"),
        )

    def resource(self, name: str) -> Callable[[QueryParams], Any]:
        def answer(query: QueryParams) -> Any:
            reading = self._cache.reading(query.get("run", ""), fresh=name == "outline")
            try:
                return RESOURCES[name](reading, _number(query, "number"))
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
                # Checking every event first would double the wait for a long run, so it is done now.
                validation.check(reading.log)
                raise

        return answer

    def search(self, query: QueryParams) -> Any:
        return details.search(self._cache.reading(query.get("run", "")), query.get("text", ""))

    def comparison(self, query: QueryParams) -> Any:
        level = typing.cast(Level, query.get("level", "exact"))
        with self._cache.open(query.get("run", "")) as a, self._cache.open(query.get("with", "")) as b:
            return alignment.comparison(a, b, level)

    def eval(self, query: QueryParams) -> Any:
        if self._report is None:
            raise RedriveError("No report was named. To see one: redrive ui --eval FILE")
        return self._report

    def editable(self, query: QueryParams) -> Any:
        return running.editable(self._cache.reading(query.get("run", "")), _number(query, "seq"))

    def state(self, query: QueryParams, body: Any) -> Any:
        runner, ref = self._allowed(), query.get("run", "")
        match body:
            case {"seq": int(seq), "task": str() | None as task, "level": int() | None as level}:
                return runner.state(ref, self._cache.reading(ref).log.head, (seq, task, level))
        raise RedriveError("The request needs seq, task and level.")

    def fork(self, query: QueryParams, body: Any) -> Any:
        runner, ref = self._allowed(), query.get("run", "")
        match body:
            case {"seq": int(seq), "value": str(value), "live": bool(live)}:
                self._cache.reading(ref).event(seq)
                return runner.fork(ref, seq, value, live=live)
        raise RedriveError("The request needs seq, value and live.")

    def _allowed(self) -> Runner:
        if self._runner is None:
            raise _NotAllowed("This runs the agent's code, and needs: redrive ui --allow-run")
        return self._runner


def _route(path: str, answer: Callable[..., Any], method: str = "GET") -> Route:
    def respond(query: QueryParams, body: bytes) -> Response:
        try:
            found = answer(query, parsed(body)) if method == "POST" else answer(query)
        except RedriveError as error:
            status = 403 if isinstance(error, _NotAllowed) else 400
            return PlainTextResponse(str(error).encode(errors="replace"), status)
        # In ASCII, since recorded text may hold lone surrogates.
        return Response(json.dumps(found, separators=(",", ":")), media_type="application/json")

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(respond, request.query_params, await request.body())

    return Route(f"/api/{path}", endpoint, methods=[method])
