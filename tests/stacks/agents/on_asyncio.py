"""Tasks on asyncio's streams, datagrams and bare sockets. With an argument, a served run on that loop."""

import asyncio
import os
import socket
import ssl
import sys

import redrive


def tcp():
    return asyncio.open_connection("localhost", int(os.environ["TCP"]), limit=1 << 20)


def tls():
    context = ssl.create_default_context(cafile=os.environ["AUTHORITY"])
    return asyncio.open_connection("localhost", int(os.environ["TLS"]), ssl=context, limit=1 << 20)


def unix():
    return asyncio.open_unix_connection(os.environ["UNIX"], limit=1 << 20)


async def talk(connect):
    reader, writer = await connect()
    for text in (b"one\n", b"big 300000\n", b"x" * 6_000_000 + b"\n"):
        writer.write(text)
        await writer.drain()
        print(connect.__name__, (await reader.readline())[-30:], writer.get_extra_info("sockname"))
    print(writer.get_extra_info("cipher"))
    writer.close()
    await writer.wait_closed()


async def trouble(connect, word):
    reader, writer = await connect()
    writer.write(word)
    try:
        print(await asyncio.wait_for(reader.readline(), 0.05 if word == b"hang\n" else 60))
    except OSError as error:
        print(connect.__name__, word, repr(error))
    writer.transport.abort()


async def datagrams():
    loop = asyncio.get_running_loop()
    heard = loop.create_future()

    class Protocol(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            heard.set_result(data)

    address = "127.0.0.1", int(os.environ["UDP"])
    transport, _ = await loop.create_datagram_endpoint(Protocol, remote_addr=address)
    transport.sendto(b"ping")
    print(await heard)
    transport.close()


async def bare():
    loop = asyncio.get_running_loop()
    with socket.socket() as line:
        line.setblocking(False)
        await loop.sock_connect(line, ("127.0.0.1", int(os.environ["TCP"])))
        await loop.sock_sendall(line, b"bare\n")
        print(await loop.sock_recv(line, 100))


async def own_server():
    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"hello\n")
        print(await reader.read(), writer.get_extra_info("peername"))
        writer.close()
    async with await asyncio.start_unix_server(shout, "own.socket"):
        os.chmod("own.socket", 0o600)
        reader, writer = await asyncio.open_unix_connection("own.socket")
        writer.write(b"nearby\n")
        print(await reader.read())
        writer.close()


async def agent():
    jobs = [trouble(each, word) for each in (tcp, tls) for word in (b"drop\n", b"hang\n")]
    await asyncio.gather(*map(talk, (tcp, tls, unix)), *jobs, datagrams(), bare(), own_server())
    await asyncio.sleep(0.001)


if __name__ == "__main__":
    if not sys.argv[1:]:
        asyncio.run(agent())
    else:
        __import__(sys.argv[1]).run(redrive.arecord(agent))
