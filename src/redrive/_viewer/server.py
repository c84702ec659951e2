"""The page, and the answers to its questions."""

import contextlib
import json
import re
import typing
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from redrive._compare.comparison import Level
from redrive._json import parsed
from redrive._viewer import alignment, assets, details, running
from redrive._viewer.guard import Guard
from redrive._viewer.resources import RESOURCES
from redrive._viewer.running import Runner
from redrive._viewer.shelf import Shelf
from redrive.engine import shapes
from redrive.store.errors import RedriveError

_MOST_RUNS = 100_000


class _NotAllowed(RedriveError):
    pass


def _number(query: QueryParams, name: str, default: int = 0) -> int:
    if not re.fullmatch("[0-9]{1,12}", text := query.get(name, str(default))):
        raise RedriveError(f"{name} must be a whole number, not {text!r}.")
    return int(text)


class _Answers:
    """Each takes a request's query, and its body if it has one."""

    def __init__(self, shelf: Shelf, runner: Runner | None, report: dict[str, Any] | None) -> None:
        self._shelf, self._runner, self._report = shelf, runner, report

    def settings(self, query: QueryParams) -> Any:
        store = str(self._shelf.store.path)
        return {"store": store, "allowRun": self._runner is not None, "hasEval": self._report is not None}

    def runs(self, query: QueryParams) -> Any:
        return self._shelf.runs(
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
            reading = self._shelf.reading(query.get("run", ""), fresh=name == "outline")
            try:
                return RESOURCES[name](reading, _number(query, "number"))
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
                # Checking every event first would double the wait for a long run, so it is done now.
                shapes.check(reading.log)
                raise

        return answer

    def search(self, query: QueryParams) -> Any:
        return details.search(self._shelf.reading(query.get("run", "")), query.get("text", ""))

    def comparison(self, query: QueryParams) -> Any:
        level = typing.cast(Level, query.get("level", "exact"))
        with self._shelf.open(query.get("run", "")) as a, self._shelf.open(query.get("with", "")) as b:
            return alignment.comparison(a, b, level)

    def eval(self, query: QueryParams) -> Any:
        if self._report is None:
            raise RedriveError("No report was named. To see one: redrive ui --eval FILE")
        return self._report

    def editable(self, query: QueryParams) -> Any:
        return running.editable(self._shelf.reading(query.get("run", "")), _number(query, "seq"))

    def state(self, query: QueryParams, body: Any) -> Any:
        runner, ref = self._allowed(), query.get("run", "")
        match body:
            case {"seq": int(seq), "task": str() | None as task, "level": int() | None as level}:
                return runner.state(ref, self._shelf.reading(ref).log.head, (seq, task, level))
        raise RedriveError("The request needs seq, task and level.")

    def fork(self, query: QueryParams, body: Any) -> Any:
        runner, ref = self._allowed(), query.get("run", "")
        match body:
            case {"seq": int(seq), "value": str(value), "live": bool(live)}:
                self._shelf.reading(ref).event(seq)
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


def application(token: str, shelf: Shelf, runner: Runner | None, report: dict[str, Any] | None) -> ASGIApp:
    """Without a `runner`, nothing here runs the agent's code."""
    answers, page = _Answers(shelf, runner, report), "".join(assets.frame(connects=True))

    def read_ahead(ref: str) -> None:
        # The page will ask, and be told what is wrong.
        with contextlib.suppress(RedriveError):
            shelf.reading(ref, fresh=True)

    def front(request: Request) -> Response:
        ref = request.query_params.get("run")
        return HTMLResponse(page, background=BackgroundTask(read_ahead, ref) if ref else None)

    reads = ("settings", "runs", "search", "comparison", "eval", "editable")
    routes = [
        Route("/", front),
        *(_route(name, getattr(answers, name)) for name in reads),
        *(_route(f"run/{name}", answers.resource(name)) for name in RESOURCES),
        *(_route(name, getattr(answers, name), "POST") for name in ("state", "fork")),
    ]
    return Guard(Starlette(routes=routes), token)
