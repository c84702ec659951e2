import asyncio
import contextlib
import importlib
import io
import pickle
import sys

import trio
from table import DEAF_URL, RESPONSES, TARGETS, TIMEOUT, URL, apieces, case, uploads, waiting

httpx = importlib.import_module(sys.argv[1])
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
# Where these are cut depends on the network.
JOINED = ("large-chunks",)


def facts(response):
    return [response.status_code, response.reason_phrase, response.http_version, response.headers.raw]


def blocking(client):
    for route in RESPONSES:
        for how in ("iter_bytes", "iter_raw"):
            with case(route, how) as seen, client.stream("GET", f"{URL}/{route}") as response:
                seen += [*facts(response), steps := []]
                for piece in getattr(response, how)(10000 if route in JOINED else None):
                    steps.append((piece, route in JOINED or response.num_bytes_downloaded))
                seen += [response.num_bytes_downloaded, response.is_closed]
    for url in (f"{URL}/silent", f"{URL}/stalls", f"{URL}/hangs-up", DEAF_URL):
        with case(url):
            client.get(url, timeout=TIMEOUT if url.endswith(("silent", "stalls")) else 30)
    with case("at once") as seen, client.stream("GET", f"{URL}/stalls") as response:
        seen.append(next(response.iter_bytes()))
    with case("reuse, cookies and hooks") as seen, httpx.Client(verify=False, follow_redirects=True) as own:
        own.event_hooks = {name: [lambda message: seen.append(message)] for name in ("request", "response")}
        seen += [own.get(f"{URL}/{route}").content for route in ("cookies", "303", "gzip", "reused")]
    with case("pickled") as seen:
        seen.append(pickle.loads(pickle.dumps(client.get(f"{URL}/gzip"))).content)
    with case("form") as seen:
        response = client.post(f"{URL}/307", files={"a": io.BytesIO(b"file")}, headers=FORM)
        seen.append(response.content)
        response.request.content  # noqa: B018
    for url in (f"{URL}/sized", f"{URL}/cut", DEAF_URL):
        with case("trace", url) as seen, httpx.Client(verify=False) as own:
            own.get(url, extensions={"trace": lambda name, info: seen.append((name, info.get("port")))})
    uploads(lambda url, body: client.post(url, content=body).content)
    with case("waiting") as seen:
        body = waiting(lambda url: client.get(url).content)
        seen.append(client.post(f"{URL}/echo/waiting", content=body).content)


async def awaited(name, cancel_after):
    async with httpx.AsyncClient(verify=False, follow_redirects=True) as client:
        for route in ("chunks", "gzip-chunks", "not-gzip", "cut-in-a-chunk"):
            for how in ("aiter_bytes", "aiter_raw"):
                with case(name, route, how) as seen:
                    async with client.stream("GET", f"{URL}/{route}") as response:
                        async for piece in getattr(response, how)():
                            seen.append((piece, response.num_bytes_downloaded))
        for target, url in TARGETS.items():
            for fails in (None, ValueError):
                with case(name, "upload", target, fails) as seen:
                    seen.append((await client.post(url, content=apieces(seen, fails))).content)

        async def awaiting(route):
            yield b"first"
            yield (await client.get(f"{URL}/{route}")).content

        async def trace(event, info):
            seen.append(event)

        with case(name, "waiting") as seen:
            seen.append((await client.post(f"{URL}/echo/{name}", content=awaiting(f"got/{name}"))).content)
        with case(name, "cancelled") as seen, contextlib.suppress(TimeoutError):
            async with cancel_after(TIMEOUT):
                await client.post(f"{URL}/echo", content=awaiting("silent"))
        with case(name, "trace") as seen:
            await client.post(f"{URL}/echo", content=apieces(seen), extensions={"trace": trace})


@contextlib.asynccontextmanager
async def move_on_after(seconds):
    with trio.move_on_after(seconds):
        yield


with httpx.Client(verify=False, follow_redirects=True) as client:
    blocking(client)
asyncio.run(awaited("asyncio", asyncio.timeout))
trio.run(awaited, "trio", move_on_after)
