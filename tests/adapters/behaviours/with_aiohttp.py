import asyncio
import contextlib
import io

import aiohttp
from table import CODED, DEAF_URL, TARGETS, TIMEOUT, URL, WHOLE, apieces, case, on_disk

SIGNALS = [name for name in dir(aiohttp.TraceConfig) if name.startswith("on_")]


def form(seen):
    writer = aiohttp.MultipartWriter(boundary="edge")
    writer.append(io.BytesIO(b"file"))
    return writer


def streamed_form(seen):
    (writer := form(seen)).append(apieces(seen))
    return writer


BODIES = {
    "none": lambda seen: None,
    "bytes": lambda seen: b"whole",
    "generator": apieces,
    "raises": lambda seen: apieces(seen, OSError),
    "memory": lambda seen: io.BytesIO(b"in memory"),
    "file": on_disk,
    "form": form,
    "streamed form": streamed_form,
}


async def read(session, url, **options):
    async with session.request("POST" if "data" in options else "GET", url, **options) as response:
        return await response.read()


async def responses(session):
    for route in WHOLE + CODED:
        for decompress in (True, False):
            with case(route, decompress) as seen:
                async with session.get(f"{URL}/{route}", auto_decompress=decompress) as response:
                    seen += [response.status, response.reason, response.version, response.raw_headers]
                    seen += [response.content_length, await response.read(), response.closed]
    for route in ("sized", "chunks", "gzip-chunks", "empty"):
        with case(route, "pieces") as seen:
            async with session.get(f"{URL}/{route}") as response:
                seen += [response.content.is_eof(), response.connection is None]
                seen += [each async for each in response.content.iter_chunks()]
    with case("not waiting") as seen:
        async with session.get(f"{URL}/next/two/a") as response:
            seen += [response.content.read_nowait(), response.connection.transport.get_extra_info("peername")]
            for number in range(3):
                await read(session, f"{URL}/go/two/a/{number}")
            while not response.content.is_eof():
                await asyncio.sleep(0.01)
            seen += [
                response.content.read_nowait(),
                response.content.at_eof(),
                await response.content.wait_eof(),
            ]
    with case("cancelled read") as seen:
        async with session.get(f"{URL}/next/two/b") as response:
            for number in range(3):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(response.content.readline(), 0.01)
                await read(session, f"{URL}/go/two/b/{number}")
                seen.append(await response.content.readline())
    with case("closed while read") as seen:
        async with session.get(f"{URL}/stalls") as response:
            seen.append(await response.content.readany())
            asyncio.get_running_loop().call_later(0.01, response.close)
            await response.content.readany()
    with case("read after the timeout") as seen:
        async with session.get(f"{URL}/next/two/c", timeout=aiohttp.ClientTimeout(TIMEOUT * 5)) as response:
            await asyncio.gather(*(read(session, f"{URL}/go/two/c/{number}") for number in range(3)))
            await asyncio.sleep(TIMEOUT * 5)
            seen.append(await response.read())
    for route in ("cut", "cut-in-a-chunk", "hangs-up"):
        with case(route):
            await read(session, f"{URL}/{route}")
    for route in ("silent", "stalls"):
        for limit in ("total", "sock_read"):
            with case(route, limit):
                await read(session, f"{URL}/{route}", timeout=aiohttp.ClientTimeout(**{limit: TIMEOUT}))


async def uploads(session):
    for kind, make in BODIES.items():
        for target, url in TARGETS.items():
            # Before 3.12 a file is closed in a thread, in a race with its second sending.
            if target == "307" and kind != "generator" and not hasattr(aiohttp.Payload, "as_bytes"):
                continue
            with case("upload", kind, target) as seen:
                seen.append(await read(session, url, data=make(seen)))
    with case("compressed") as seen:
        seen.append(await read(session, TARGETS["echo"], data=b"whole" * 9, compress=True))
    heard = asyncio.Queue()

    async def talk():
        yield b"one\n"
        for _ in range(2):
            yield b"re " + await heard.get()

    with case("duplex") as seen:
        async with session.post(f"{URL}/duplex", data=talk()) as response:
            async for line in response.content:
                seen.append(line)
                heard.put_nowait(line)


async def traced():
    config = aiohttp.TraceConfig()
    for name in SIGNALS:

        async def note(session, context, params, name=name):
            seen.append((name, getattr(params, "chunk", None) and len(params.chunk)))
            await asyncio.sleep(0)

        getattr(config, name).append(note)
    jar = aiohttp.CookieJar(unsafe=True)
    async with aiohttp.ClientSession(trace_configs=[config], cookie_jar=jar) as session:
        for url in (f"{URL}/cookies", f"{URL}/303", f"{URL}/reused", DEAF_URL):
            with case("trace", url) as seen:
                seen.append(await read(session, url))
        for kind in ("bytes", "generator"):
            with case("trace", kind) as seen:
                seen.append(await read(session, TARGETS["echo"], data=BODIES[kind](seen)))


async def main():
    async with aiohttp.ClientSession() as session:
        await responses(session)
        await uploads(session)
    await traced()


asyncio.run(main())
