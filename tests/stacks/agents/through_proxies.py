"""Clients with no adapter reach the agent's own uvicorn, over TLS, through proxies that a tool runs."""

import base64
import http.client
import os
import random
import socket
import socketserver
import ssl
import threading
import time

import requests
import socks
import uvicorn

import redrive

AUTHORITY, IDENTITY, PASSWORD = (os.environ[name] for name in ("AUTHORITY", "IDENTITY", "PROXY_PASSWORD"))
context = ssl.create_default_context(cafile=AUTHORITY)


def pump(source, sink):
    while data := source.recv(1 << 16):
        sink.sendall(data)


class Proxy(socketserver.StreamRequestHandler):
    """Speaks HTTP's CONNECT and SOCKS 5."""

    def handle(self):
        if self.rfile.peek(1)[0] == 5:
            for reply in (b"\5\2", b"\1\0"):
                self.rfile.read1()
                self.wfile.write(reply)
            port, reply = int.from_bytes(self.rfile.read1()[-2:]), b"\5\0\0\1" + bytes(6)
        else:
            port, reply = (
                int(self.rfile.readline().split()[1].rpartition(b":")[2]),
                b"HTTP/1.0 200 OK\r\n\r\n",
            )
            while self.rfile.readline().strip():
                pass
        with socket.create_connection(("127.0.0.1", port)) as server:
            self.wfile.write(reply)
            threading.Thread(target=pump, args=(server, self.request), daemon=True).start()
            pump(self.request, server)


@redrive.tool(effect="read")
def start_proxy():
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy)
    proxy.daemon_threads, proxy.handle_error = True, lambda *_: None
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return proxy.server_address[1]


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": f"number {random.random()}".encode()})


def get(line):
    line.request("GET", "/")
    print(line.getresponse().read())
    line.close()


config = uvicorn.Config(app, port=0, ssl_certfile=IDENTITY, lifespan="off", log_level="error")
server = uvicorn.Server(config)
serving = threading.Thread(target=server.run)
serving.start()
while not server.started:
    time.sleep(0.01)
port, proxy = server.servers[0].sockets[0].getsockname()[1], start_proxy()

get(http.client.HTTPSConnection("localhost", port, context=context))

tunnel = http.client.HTTPSConnection("127.0.0.1", proxy, context=context)
login = base64.b64encode(f"shop:{PASSWORD}".encode()).decode()
tunnel.set_tunnel("localhost", port, {"Proxy-Authorization": f"Basic {login}"})
get(tunnel)

line = socks.create_connection(
    ("localhost", port), None, None, socks.SOCKS5, "127.0.0.1", proxy, True, "shop", PASSWORD
)
by_socks = http.client.HTTPConnection("localhost", port)
by_socks.sock = context.wrap_socket(line, server_hostname="localhost")
get(by_socks)

proxies = {"https": f"http://shop:{PASSWORD}@127.0.0.1:{proxy}"}
print(requests.get(f"https://localhost:{port}/", verify=AUTHORITY, proxies=proxies).text)
server.should_exit = True
serving.join()
