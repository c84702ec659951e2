"""Tasks on anyio's streams, on the backend that the argument names, and on trio's own."""

import os
import ssl
import sys

import anyio
import trio
from anyio.streams.buffered import BufferedByteReceiveStream

context = ssl.create_default_context(cafile=os.environ["AUTHORITY"])


def tcp():
    return anyio.connect_tcp("localhost", int(os.environ["TCP"]))


def tls():
    port = int(os.environ["TLS"])
    return anyio.connect_tcp("localhost", port, ssl_context=context, tls_standard_compatible=False)


def unix():
    return anyio.connect_unix(os.environ["UNIX"])


async def talk(connect):
    async with await connect() as stream:
        lines = BufferedByteReceiveStream(stream)
        for text in (b"one\n", b"big 300000\n", b"x" * 3_000_000 + b"\n"):
            await stream.send(text)
            print(connect.__name__, (await lines.receive_until(b"\n", 1 << 20))[-30:])


async def trouble(connect, word):
    async with await connect() as stream:
        await stream.send(word)
        try:
            with anyio.fail_after(0.05 if word == b"hang\n" else 60):
                print(await stream.receive())
        except (anyio.BrokenResourceError, anyio.EndOfStream, TimeoutError) as error:
            print(connect.__name__, word, repr(error))


async def datagrams():
    async with await anyio.create_connected_udp_socket("127.0.0.1", int(os.environ["UDP"])) as line:
        await line.send(b"ping")
        print(await line.receive())


async def trios_own():
    port = int(os.environ["TLS"])
    async with await trio.open_ssl_over_tcp_stream("localhost", port, ssl_context=context) as stream:
        await stream.send_all(b"trio\n")
        print(await stream.receive_some(), stream.version())


async def main():
    async with anyio.create_task_group() as group:
        for connect in (tcp, tls, unix):
            group.start_soon(talk, connect)
        for connect in (tcp, tls):
            for word in (b"drop\n", b"hang\n"):
                group.start_soon(trouble, connect, word)
        group.start_soon(datagrams)
        if sys.argv[1] == "trio":
            group.start_soon(trios_own)


anyio.run(main, backend=sys.argv[1])
