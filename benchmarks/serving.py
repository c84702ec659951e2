"""The example service under uvicorn, recorded beside unrecorded (REDRIVE_DISABLE=1).

./dev python benchmarks/serving.py cost [ROUNDS]    latency and CPU for a request
./dev python benchmarks/serving.py soak [RUNS]      memory, threads and open files

The model is a loopback server that streams 50 tokens, 5 ms apart. Each request also waits for its
approval, which comes at once, and makes one write.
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

from support import service
from support.commands import Project

TOKENS, APART = 50, 0.005
CLIENTS, REQUESTS = 4, 40


async def model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    def send(text: str) -> None:
        writer.write(f"{len(text):x}\r\n{text}\r\n".encode())

    endings = asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError
    with contextlib.suppress(*endings), contextlib.closing(writer):
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
            writer.write(b"transfer-encoding: chunked\r\n\r\n")
            for _ in range(TOKENS):
                await asyncio.sleep(APART)
                choice = {"index": 0, "delta": {"content": f" {os.urandom(2).hex()}"}, "finish_reason": None}
                chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
                send(f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n")
            send("data: [DONE]\n\n")
            send("")


async def load(port: int, clients: int, requests: int) -> list[float]:
    async def client() -> None:
        for number in numbers:
            began = time.perf_counter()
            lines = await service.ticket(port, str(number))
            seconds.append(time.perf_counter() - began)
            assert len(lines) == TOKENS + 3 and lines[-1]["receipt"]

    numbers, seconds = iter(range(requests)), list[float]()
    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds


def cpu(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


async def cost(servers: dict[str, tuple[int, int]], rounds: int) -> None:
    figures: dict[str, dict[str, list[float]]] = {"latency": {}, "CPU": {}}
    for _ in range(rounds):
        for name, (pid, port) in servers.items():
            before, seconds = cpu(pid), await load(port, CLIENTS, REQUESTS)
            figures["latency"].setdefault(name, []).append(statistics.median(seconds))
            figures["CPU"].setdefault(name, []).append((cpu(pid) - before) / REQUESTS)
    for what, each in figures.items():
        ratios = sorted(a / b for a, b in zip(each["recorded"], each["unrecorded"], strict=True))
        sides = ", ".join(f"{name} {statistics.median(each[name]) * 1000:.1f} ms" for name in servers)
        print(f"{what}: {sides}; {statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})")


async def soak(pid: int, port: int, runs: int) -> None:
    for tenth in range(1, 11):
        await load(port, 50, runs // 10)
        status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        held = f"{int(status['VmRSS'].split()[0]) // 1024} MB, {status['Threads'].strip()} threads"
        print(f"{runs // 10 * tenth} runs: {held}, {len(os.listdir(f'/proc/{pid}/fd'))} files", flush=True)
    print(await service.stats(port))


async def main(what: str, size: int | None) -> None:
    upstream = await asyncio.start_server(model, "127.0.0.1", 0)
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}/v1"}
    env["OPENAI_API_KEY"] = "no-key-is-needed-here"
    with contextlib.ExitStack() as stack:
        folder, servers = stack.enter_context(tempfile.TemporaryDirectory()), {}
        for name, more in (("unrecorded", {"REDRIVE_DISABLE": "1"}), ("recorded", {})):
            serving = service.serving(Project(f"{folder}/{name}"), env | more)
            process, port = await asyncio.to_thread(stack.enter_context, serving)
            servers[name] = process.pid, port
            await load(port, CLIENTS, 2 * CLIENTS)
        await (cost(servers, size or 7) if what == "cost" else soak(*servers["recorded"], size or 10_000))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "cost", int(sys.argv[2]) if sys.argv[2:] else None))
