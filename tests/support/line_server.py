"""A server of a small line protocol, over TCP, TLS, a unix socket and UDP, on a thread of the test.

It answers each line with the line and a random number, after a random pause. It drops the connection at
`drop`, never answers `hang`, and answers `big N` with N bytes and `say TEXT` with that text.
"""

import asyncio
import contextlib
import random
import socket
import struct
import tempfile
import threading


@contextlib.contextmanager
def in_background(serve):
    """Runs the async context manager `serve()` on a thread, and gives what it gives."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    stack = contextlib.AsyncExitStack()

    async def stop():
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await stack.aclose()

    try:
        yield asyncio.run_coroutine_threadsafe(stack.enter_async_context(serve()), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class LineServer(asyncio.DatagramProtocol):
    def __init__(self, certificates):
        self.heard, self.env, self._certificates = [], {}, certificates

    async def _talk(self, reader, writer):
        self.heard.append(b"connected")
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            while line := (await reader.readline()).strip():
                self.heard.append(line)
                await asyncio.sleep(random.uniform(0, 0.004))
                if line == b"drop":
                    linger = struct.pack("ii", 1, 0)
                    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                    return writer.transport.abort()
                if line.startswith(b"big "):
                    writer.write(random.randbytes(int(line[4:]) // 2).hex().encode() + b"\n")
                elif line.startswith(b"say "):
                    writer.write(bytes.fromhex(line[4:].decode()) + b"\n")
                elif line != b"hang":
                    writer.write(b"%s %d\n" % (line[:20], random.getrandbits(30)))

    def connection_made(self, transport):
        self._datagrams = transport

    def datagram_received(self, data, address):
        self.heard.append(data)
        self._datagrams.sendto(b"%s %d" % (data, random.getrandbits(30)), address)

    @contextlib.asynccontextmanager
    async def _serve(self):
        options, loop = {"limit": 1 << 26}, asyncio.get_running_loop()
        with tempfile.TemporaryDirectory() as folder:
            plain, secure = [
                await asyncio.start_server(self._talk, "127.0.0.1", 0, ssl=context, **options)
                for context in (None, self._certificates.for_server())
            ]
            local = await asyncio.start_unix_server(self._talk, f"{folder}/line", **options)
            await loop.create_datagram_endpoint(lambda: self, ("127.0.0.1", 0))
            self.env = {
                "TCP": str(plain.sockets[0].getsockname()[1]),
                "TLS": str(secure.sockets[0].getsockname()[1]),
                "UDP": str(self._datagrams.get_extra_info("sockname")[1]),
                "UNIX": f"{folder}/line",
                "AUTHORITY": str(self._certificates.authority),
            }
            yield self
            for each in (plain, secure, local, self._datagrams):
                each.close()

    def running(self):
        return in_background(self._serve)
