"""A Starlette app with one route for each thing that a request can do."""

import asyncio
import contextlib
import functools
import os
import secrets
import time
from pathlib import Path

import anyio
import cachetools
import httpx
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

MOCK = os.environ["MOCK_URL"]
speaker = None
tasks = set()


def fetch(name):
    return httpx.post(f"{MOCK}/echo", content=f"about {name}").text[:200] + secrets.token_hex(2)


@functools.lru_cache(8)
def profile(name):
    return fetch(name) + motto()


@functools.cache
def motto():
    return Path("motto.txt").read_text(encoding="utf-8")


@cachetools.cached(cachetools.TTLCache(8, 600))
def rate(name):
    return fetch(name)


class Shop:
    @functools.cached_property
    def opened(self):
        return time.time()


shop = Shop()


@contextlib.asynccontextmanager
async def lifespan(app):
    async def tick():
        while True:
            await anyio.sleep(0.05)

    names = [secrets.token_hex(4)]
    async with anyio.create_task_group() as group:
        group.start_soon(tick)
        try:
            yield {"names": names}
        finally:
            names.clear()
            group.cancel_scope.cancel()


async def hello(request):
    return PlainTextResponse(f"{request.state.names} {time.time()}")


def cached(request):
    name = request.path_params["name"]
    return JSONResponse([profile(name), profile(name), rate(name), shop.opened])


async def upload(request):
    return JSONResponse({"size": len((await request.json())["filler"])})


async def stream(request):
    async def pieces():
        for _ in range(int(request.query_params["pieces"])):
            yield secrets.token_hex(int(request.query_params.get("size", 4)))
            await anyio.sleep(float(request.query_params.get("pause", 0)))

    return StreamingResponse(pieces())


async def post(text):
    await anyio.sleep(0.05)
    async with httpx.AsyncClient() as client:
        await client.post(f"{MOCK}/echo", content=text)


async def later(request):
    tasks.add(task := asyncio.create_task(post("left behind")))
    task.add_done_callback(tasks.discard)
    return PlainTextResponse("later", background=BackgroundTask(post, "in the background"))


async def pay(request):
    await post("pay")
    await anyio.sleep(float(request.query_params.get("pause", 0)))
    return PlainTextResponse(str(100 // int(request.query_params["parts"])))


async def talk(request):
    global speaker
    previous, speaker = speaker, request.path_params["name"]
    return PlainTextResponse(f"after {previous}")


async def echo(websocket):
    await websocket.accept()
    async for text in websocket.iter_text():
        await websocket.send_text(f"{text} {secrets.token_hex(2)}")


app = Starlette(
    routes=[
        *(
            Route(f"/{each.__name__}", each, methods=["GET", "POST"])
            for each in (hello, upload, stream, later, pay)
        ),
        *(Route(f"/{each.__name__}/{{name}}", each) for each in (cached, talk)),
        WebSocketRoute("/echo", echo),
        Mount("/static", StaticFiles(directory=".")),
    ],
    middleware=[Middleware(GZipMiddleware, minimum_size=300)],
    lifespan=lifespan,
)
