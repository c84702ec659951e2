"""The example service under uvicorn, and clients that cost little, so that hundreds can be connected."""

import asyncio
import contextlib
import json
import socket

from support.commands import ROOT


@contextlib.contextmanager
def serving(project, env, *options):
    """Gives the process, and the port that it listens on."""
    project.write("service.py", (ROOT / "examples" / "service.py").read_text(encoding="utf-8"))
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fd = listener.fileno()
        command = "-m", "uvicorn", "service:app", "--fd", fd, "--log-level", "warning", *options
        with open(project.folder / "server.log", "a") as log:
            process = project.start(*command, env=env, pass_fds=[fd], stdout=log, stderr=log)
        port = listener.getsockname()[1]
    try:
        asyncio.run(stats(port))
        yield process, port
    finally:
        process.kill()
        process.wait()


@contextlib.asynccontextmanager
async def _request(port, path, body=None):
    """In HTTP/1.0, whose bodies are not chunked."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        data = json.dumps(body) if body else ""
        head = f"content-type: application/json\r\ncontent-length: {len(data)}"
        writer.write(f"{'POST' if body else 'GET'} {path} HTTP/1.0\r\n{head}\r\n\r\n{data}".encode())
        status = (await reader.readuntil(b"\r\n\r\n")).split()[1]
        assert status.startswith(b"2"), status
        yield reader
    finally:
        writer.close()


async def stats(port):
    async with _request(port, "/stats") as reader:
        return json.loads(await reader.read())


async def ticket(port, customer, approved=True, before_deciding=None):
    """The lines that the client got. With `approved` None, it leaves when asked."""
    lines = []
    async with _request(port, "/tickets", {"customer": customer, "text": "My kettle leaks."}) as reader:
        async for line in reader:
            lines.append(json.loads(line))
            if "approve" in lines[-1]:
                if before_deciding:
                    await before_deciding()
                if approved is None:
                    break
                async with _request(port, f"/tickets/{lines[0]['run']}/approval", {"approved": approved}):
                    pass
    return lines
