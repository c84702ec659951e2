"""A FastAPI service under `redrive serve`, beside the same service under uvicorn alone.

./dev python benchmarks/serving.py cost [ROUNDS]    latency and CPU for a request
./dev python benchmarks/serving.py soak [RUNS]      memory, threads and open files

`/chat` streams a model's 50 tokens, 5 ms apart, and then makes one write. `/ping` does nothing.
"""

import asyncio
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.commands import Project
from support.hosted import hosted

TOKENS, APART = 50, 0.005
# By path: the clients, and the requests of one round.
LOADS = {"/chat": (4, 24), "/ping": (1, 500)}
UVICORN = "uvicorn service:app --port {port} --log-level warning --timeout-keep-alive 600"
COMMANDS = {
    "unrecorded": UVICORN,
    "recorded": f"redrive serve {UVICORN}",
    "unsampled": f"redrive serve --sample 0.000001 {UVICORN}",
}
SERVICE = """
    import httpx, openai
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    app, client = FastAPI(), openai.AsyncOpenAI()
    ledger = httpx.AsyncClient(base_url=str(client.base_url))

    @app.get("/ping")
    async def ping():
        return {"done": True}

    @app.get("/chat")
    async def chat():
        async def lines():
            question = [{"role": "user", "content": "My kettle leaks."}]
            stream = await client.chat.completions.create(model="m", messages=question, stream=True)
            async for chunk in stream:
                yield f"data: {chunk.choices[0].delta.content}\\n\\n"
            await ledger.post("/refunds", json={"cents": 500})
            yield "data: done\\n\\n"

        return StreamingResponse(lines(), media_type="text/event-stream")
"""


async def model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    def send(text: str) -> None:
        writer.write(f"{len(text):x}\r\n{text}\r\n".encode())

    endings = asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError
    with contextlib.suppress(*endings), contextlib.closing(writer):
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            if b"/refunds" in head:
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
                continue
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
            writer.write(b"transfer-encoding: chunked\r\n\r\n")
            for _ in range(TOKENS):
                await asyncio.sleep(APART)
                choice = {"index": 0, "delta": {"content": f" {os.urandom(2).hex()}"}, "finish_reason": None}
                chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
                send(f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n")
            send("data: [DONE]\n\n")
            send("")


async def load(port: int, path: str, clients: int, requests: int) -> list[float]:
    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in numbers:
            began = time.perf_counter()
            writer.write(f"GET {path} HTTP/1.1\r\nHost: here\r\n\r\n".encode())
            await reader.readuntil(b"done\n\n\r\n0\r\n\r\n" if path == "/chat" else b"true}")
            seconds.append(time.perf_counter() - began)
            if path == "/ping":
                # Below saturation, the log of one request is written before the next comes.
                await asyncio.sleep(0.004)
        writer.close()

    numbers, seconds = iter(range(requests)), list[float]()
    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds


def cpu(pid: int) -> float:
    """Of all a process's threads, from the clock that Linux keeps for it."""
    return time.clock_gettime(~pid << 3 | 2)


async def cost(servers: dict[str, tuple[int, int]], rounds: int) -> None:
    for path, (clients, requests) in LOADS.items():
        figures: dict[str, dict[str, list[float]]] = {"latency": {}, "CPU": {}}
        for _ in range(rounds):
            for name, (pid, port) in servers.items():
                before, seconds = cpu(pid), await load(port, path, clients, requests)
                figures["latency"].setdefault(name, []).append(statistics.median(seconds))
                figures["CPU"].setdefault(name, []).append((cpu(pid) - before) / requests)
        for what, each in figures.items():
            print(f"{path} {what}: unrecorded {statistics.median(each['unrecorded']) * 1000:.2f} ms")
            for name in ("recorded", "unsampled"):
                ratios = sorted(a / b for a, b in zip(each[name], each["unrecorded"], strict=True))
                spread = f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
                print(f"  {name} {statistics.median(each[name]) * 1000:.2f} ms, {spread}", flush=True)


async def soak(pid: int, port: int, runs: int) -> None:
    for tenth in range(1, 11):
        await load(port, "/chat", 50, runs // 100)
        await load(port, "/ping", 50, runs // 10 - runs // 100)
        status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        held = f"{int(status['VmRSS'].split()[0]) // 1024} MB, {status['Threads'].strip()} threads"
        print(f"{runs // 10 * tenth} runs: {held}, {len(os.listdir(f'/proc/{pid}/fd'))} files", flush=True)


async def main(what: str, size: int | None) -> None:
    upstream = await asyncio.start_server(model, "127.0.0.1", 0)
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}/v1"}
    # The background check is done with a route after its first ten requests.
    env |= {"OPENAI_API_KEY": "no-key-is-needed-here", "REDRIVE_CHECK": "0"}
    with contextlib.ExitStack() as stack:
        folder, servers = stack.enter_context(tempfile.TemporaryDirectory()), {}
        for name in COMMANDS if what == "cost" else ["recorded"]:
            (project := Project(f"{folder}/{name}")).write("service.py", SERVICE)
            server = stack.enter_context(hosted(project, COMMANDS[name], env))
            servers[name] = server.process.pid, server.port
            for path in LOADS:
                await load(server.port, path, 4, 8)
        await (cost(servers, size or 7) if what == "cost" else soak(*servers["recorded"], size or 10_000))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "cost", int(sys.argv[2]) if sys.argv[2:] else None))
