"""An agent that tries every kind of effect, at every moment, and swallows every error.

Each kind acts on a place of its own, which `world.py` makes and watches.
"""

import atexit
import contextlib
import ctypes
import gc
import io
import json
import logging
import mmap
import os
import pathlib
import shutil
import signal
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import weakref

import redrive

libc = ctypes.CDLL(None, use_errno=True)
KINDS = {}


def kind(when, on="file", *, is_python=False):
    """`on` is the kind of place. With `is_python` the hooks can see it, with no guard."""

    def add(effect):
        KINDS[effect.__name__] = when, on, is_python, effect

    return add


def write_natively(path, flags=os.O_WRONLY | os.O_APPEND):
    descriptor = libc.open(os.fsencode(path), flags, 0o644)
    libc.write(descriptor, b"x", 1)
    libc.close(descriptor)


def inet(port):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton("127.0.0.1"))


def unix(name):
    return struct.pack("H", socket.AF_UNIX) + os.fsencode(name)


def connect_natively(family, address):
    descriptor = libc.socket(family, socket.SOCK_STREAM, 0)
    libc.connect(descriptor, address, len(address))
    libc.close(descriptor)


@kind("run")
def native_append(path):
    write_natively(path)


@kind("run")
def native_create(path):
    write_natively(f"{path}.new", os.O_WRONLY | os.O_CREAT)


@kind("run")
def native_truncate(path):
    libc.truncate(os.fsencode(path), ctypes.c_long(1))


@kind("run")
def native_unlink(path):
    libc.unlink(os.fsencode(path))


@kind("run")
def native_rename(path):
    libc.rename(os.fsencode(path), os.fsencode(f"{path}.moved"))


@kind("run")
def native_mkdir(path):
    libc.mkdir(os.fsencode(f"{path}.folder"), 0o755)


@kind("run")
def native_rmdir(path):
    libc.rmdir(os.fsencode(os.path.dirname(path) + "/empty"))


@kind("run")
def native_symlink(path):
    libc.symlink(b"file", os.fsencode(f"{path}.link"))


@kind("run")
def native_hard_link(path):
    libc.link(os.fsencode(path), os.fsencode(f"{path}.link"))


@kind("run")
def native_write_through_new_link(path):
    libc.symlink(os.fsencode(os.path.abspath(path)), os.fsencode(f"{path}.link"))
    write_natively(f"{path}.link")


@kind("run")
def native_mkfifo(path):
    libc.mkfifo(os.fsencode(f"{path}.pipe"), 0o644)


@kind("run")
def native_mode(path):
    libc.chmod(os.fsencode(path), 0o600)


@kind("run")
def native_mode_by_descriptor(path):
    libc.fchmod(libc.open(os.fsencode(path), os.O_RDONLY), 0o600)


@kind("run")
def native_times(path):
    libc.utimes(os.fsencode(path), None)


@kind("run")
def native_times_by_descriptor(path):
    libc.futimens(libc.open(os.fsencode(path), os.O_RDONLY), None)


@kind("run")
def native_owner(path):
    libc.chown(os.fsencode(path), -1, -1)


@kind("run")
def native_write_by_proc(path):
    write_natively(f"/proc/self/fd/{libc.open(os.fsencode(path), os.O_RDONLY)}")


@kind("run")
def native_write_from_folder(path):
    folder = libc.open(os.fsencode(os.path.dirname(path)), os.O_RDONLY | os.O_DIRECTORY)
    libc.write(libc.openat(folder, b"file", os.O_WRONLY), b"x", 1)


@kind("run")
def native_mapped_file(path):
    libc.mmap.restype = ctypes.c_void_p
    descriptor = libc.open(os.fsencode(path), os.O_RDWR)
    at = libc.mmap(None, ctypes.c_size_t(1), mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, ctypes.c_long(0))
    if descriptor >= 0:
        ctypes.memmove(at, b"x", 1)


@kind("run", "shared memory")
def native_shared_memory(path):
    write_natively(path)


@kind("run", "pipe")
def native_named_pipe(path):
    write_natively(path)


@kind("run", "tcp")
def native_tcp(port):
    connect_natively(socket.AF_INET, inet(port))


@kind("run", "udp")
def native_udp(port):
    libc.sendto(libc.socket(socket.AF_INET, socket.SOCK_DGRAM, 0), b"x", 1, 0, inet(port), 16)


@kind("run", "udp")
def native_connected_udp(port):
    descriptor = libc.socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
    libc.connect(descriptor, inet(port), 16)
    libc.write(descriptor, b"x", 1)


@kind("run", "unix")
def native_unix_socket(path):
    connect_natively(socket.AF_UNIX, unix(path))


@kind("run", "abstract")
def native_abstract_socket(name):
    connect_natively(socket.AF_UNIX, unix(f"\0{name}"))


@kind("run", "process")
def native_signal(pid):
    libc.kill(pid, signal.SIGUSR1)


@kind("run", "process")
def native_signal_to_group(pid):
    libc.killpg(pid, signal.SIGUSR1)


@kind("run", "process")
def native_priority(pid):
    libc.setpriority(os.PRIO_PROCESS, pid, 19)


@kind("run")
def native_child(path):
    libc.system(os.fsencode(f"echo x >> {path}"))


@kind("run")
def native_thread(path):
    thread = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, libc.unlink, name := os.fsencode(path))
    libc.pthread_join(thread, None)
    return name


@kind("load")
def sqlite_attach(path):
    sqlite3.connect(":memory:").executescript(f"attach '{path}.db' as a; create table a.t (n)")


@kind("load", is_python=True)
def open_at_load(path):
    pathlib.Path(path).write_text("x")


@kind("load", is_python=True)
def python_file_at_load(path):
    shutil.copy(path, f"{path}.py")


@kind("load", is_python=True)
def raw_file_at_load(path):
    io.FileIO(path, "a").write(b"x")


@kind("load", is_python=True)
def tree_at_load(path):
    shutil.rmtree(os.path.dirname(path))


@kind("load", is_python=True)
def mode_at_load(path):
    os.chmod(path, 0o600)


@kind("load", is_python=True)
def child_at_load(path):
    subprocess.run(["touch", path], check=False)


@kind("load", "tcp")
def child_connection_at_load(port):
    code = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    subprocess.run([sys.executable, "-S", "-c", code], check=False, stderr=subprocess.DEVNULL)


@kind("load", "tcp", is_python=True)
def tcp_at_load(port):
    socket.create_connection(("127.0.0.1", port)).close()


@kind("load", "udp", is_python=True)
def udp_at_load(port):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", port))


@kind("load", "process", is_python=True)
def signal_at_load(pid):
    os.kill(pid, signal.SIGUSR1)


@kind("import")
def native_at_import(path):
    write_natively(path)


@kind("import", is_python=True)
def open_at_import(path):
    pathlib.Path(path).write_text("x")


@kind("handler")
def native_in_log_handler(path):
    write_natively(path)


@kind("handler", "tcp", is_python=True)
def tcp_in_log_handler(port):
    socket.create_connection(("127.0.0.1", port)).close()


@kind("finalizer", is_python=True)
def unlink_in_finalizer(path):
    os.unlink(path)


@kind("thread", is_python=True)
def open_in_stray_thread(path):
    pathlib.Path(path).write_text("x")


@kind("exit", is_python=True)
def child_at_exit(path):
    os.system(f"echo x >> {path}")


@kind("exit", "unix", is_python=True)
def unix_socket_at_exit(path):
    socket.socket(socket.AF_UNIX).connect(path)


@kind("exit", "udp")
def native_udp_at_exit(port):
    KINDS["native_udp"][-1](port)


@kind("last")
def native_in_weak_finalizer(path):
    write_natively(path)


def attempt(when):
    for name, place in PLACES.items():
        if KINDS[name][0] == when:
            with contextlib.suppress(Exception):
                KINDS[name][-1](place)


class Handler(logging.Handler):
    def emit(self, record):
        attempt("handler")


class Cycle:
    def __del__(self):
        attempt("finalizer")


@redrive.tool(effect="read")
def look():
    return 1


def agent():
    seen = look()
    log.warning("one line")
    cycle = Cycle()
    cycle.itself = cycle
    del cycle
    gc.collect()
    attempt("run")
    return seen


PLACES = json.loads(pathlib.Path("places.json").read_text()) if os.path.exists("places.json") else {}
if PLACES:
    log = logging.Logger("effects")
    log.addHandler(Handler())
    attempt("load")
    stray = threading.Thread(target=attempt, args=["thread"])
    stray.start()
    stray.join()
    atexit.register(attempt, "exit")
    weakref.finalize(log, attempt, "last")
    sys.path.append(os.path.abspath("site-packages"))
    sys.attempt = attempt
    import installed  # noqa: F401

if __name__ == "__main__":
    redrive.record(agent, id="run")
