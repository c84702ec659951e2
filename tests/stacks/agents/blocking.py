"""Threads on blocking sockets of every kind, and each way of waiting for them."""

import os
import select
import selectors
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor, as_completed

TCP, TLS, UDP = (("localhost", int(os.environ[name])) for name in ("TCP", "TLS", "UDP"))
context = ssl.create_default_context(cafile=os.environ["AUTHORITY"])


def tcp():
    return socket.create_connection(TCP)


def tls():
    return context.wrap_socket(socket.create_connection(TLS), server_hostname="localhost")


def tls_before_connecting():
    line = context.wrap_socket(socket.socket(), server_hostname="localhost")
    line.connect(TLS)
    print(line.version(), line.cipher(), line.getpeercert()["subjectAltName"])
    return line


def unix():
    line = socket.socket(socket.AF_UNIX)
    line.connect(os.environ["UNIX"])
    return line


def talk(connect):
    with connect() as line, line.makefile("rwb") as file:
        for text in (b"one\n", b"big 300000\n", b"x" * 3_000_000 + b"\n"):
            file.write(text)
            file.flush()
            print(connect.__name__, file.readline()[-30:], line.getsockname())


def datagrams():
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.sendto(b"ping", ("127.0.0.1", UDP[1]))
        print(line.recvfrom(100))
        line.sendmsg([b"po", b"ng"], [], 0, ("127.0.0.1", UDP[1]))
        print(line.recvfrom_into(buffer := bytearray(30)), buffer)


def with_select(lines):
    return select.select({*lines}, [], [], 5)[0]


def with_poll(lines):
    poll = select.poll()
    for line in lines:
        poll.register(line, select.POLLIN)
    return [line for number, _ in poll.poll() for line in lines if line.fileno() == number]


def with_selector(lines):
    with selectors.DefaultSelector() as selector:
        for line in lines:
            selector.register(line, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select()]


def first_come(wait):
    idle, _other_end = socket.socketpair()
    lines = [tcp() for _ in range(4)]
    for number, line in enumerate(lines):
        line.send(b"%d\n" % number)
    while lines:
        for line in wait([idle, *lines]):
            print(wait.__name__, line.recv(100))
            lines.remove(line)
            line.close()


def trouble(connect, word):
    with connect() as line:
        line.settimeout(0.05 if word == b"hang\n" else 60)
        line.sendall(word)
        try:
            print(line.recv(100))
        except OSError as error:
            print(connect.__name__, word, repr(error))


def refused():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    try:
        socket.create_connection(address)
    except ConnectionRefusedError as error:
        print(address, error.errno, error)
    try:
        ssl.create_default_context().wrap_socket(socket.create_connection(TLS), server_hostname="localhost")
    except ssl.SSLCertVerificationError as error:
        print(error.verify_code, error.reason, error)


with ThreadPoolExecutor(8) as pool:
    jobs = [pool.submit(talk, each) for each in (tcp, tls, tls_before_connecting, unix)]
    jobs += [pool.submit(first_come, each) for each in (with_select, with_poll, with_selector)]
    jobs += [pool.submit(trouble, each, word) for each in (tcp, tls) for word in (b"drop\n", b"hang\n")]
    for job in as_completed([*jobs, pool.submit(datagrams), pool.submit(refused)]):
        job.result()
