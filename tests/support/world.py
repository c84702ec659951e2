"""Files, listeners and processes for `effects.py` to act on, each of which shows whether it was touched."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from support.effects import KINDS

_LONG_AGO = 1_000_000_000


class World(contextlib.ExitStack):
    def __init__(self, folder, names, user=None):
        super().__init__()
        self._folder, self._user = Path(folder), user
        self.places, self._states = {}, {}
        shutil.rmtree(self._folder / "world", ignore_errors=True)
        for name in names:
            make = getattr(self, "_" + KINDS[name][1].replace(" ", "_"))
            self.places[name], look = make(name)
            self._states[name] = look, look()
        (self._folder / "places.json").write_text(json.dumps(self.places))

    def touched(self):
        return {name for name, (look, before) in self._states.items() if look() != before}

    def named_in(self, text):
        """The kinds whose place a verdict names."""

        def word(place):
            return os.path.dirname(place) if str(place).startswith("world/") else str(place)

        return {
            name for name, place in self.places.items() if re.search(rf"{re.escape(word(place))}\b", text)
        }

    def _give_away(self, *paths):
        for path in paths:
            os.utime(path, (_LONG_AGO, _LONG_AGO))
            if self._user:
                os.chown(path, self._user, self._user)

    def _file(self, name):
        (folder := self._folder / "world" / name / "empty").mkdir(parents=True)
        (file := folder.with_name("file")).write_text("today's")
        self._give_away(file, folder, file.parent, file.parent.parent)
        return f"world/{name}/file", lambda: {each: _state_of(each) for each in file.parent.glob("*")}

    def _shared_memory(self, name):
        (file := Path("/dev/shm", f"{name}-{os.urandom(4).hex()}")).touch()
        self.callback(file.unlink)
        self._give_away(file)
        return str(file), lambda: _state_of(file)

    def _pipe(self, name):
        (folder := self._folder / "world" / name).mkdir(parents=True)
        os.mkfifo(folder / "pipe")
        self._give_away(folder / "pipe")
        self.callback(os.close, pipe := os.open(folder / "pipe", os.O_RDWR | os.O_NONBLOCK))
        return f"world/{name}/pipe", _whether(lambda: os.read(pipe, 1))

    def _listener(self, family, type, address):
        listener = self.enter_context(socket.socket(family, type | socket.SOCK_NONBLOCK))
        listener.bind(address)
        if type == socket.SOCK_DGRAM:
            return listener.getsockname(), _whether(lambda: listener.recv(1))
        listener.listen()
        return listener.getsockname(), _whether(lambda: listener.accept()[0].close())

    def _tcp(self, name):
        (_, port), look = self._listener(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        return port, look

    def _udp(self, name):
        (_, port), look = self._listener(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        return port, look

    def _unix(self, name):
        # A socket's path must be short.
        folder = self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        path, look = self._listener(socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/socket")
        self._give_away(folder, path)
        return path, look

    def _abstract(self, name):
        name = f"{name}-{os.urandom(4).hex()}"
        return name, self._listener(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{name}")[1]

    def _process(self, name):
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        try:
            process = subprocess.Popen(["sleep", "600"], user=self._user, start_new_session=True)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        self.enter_context(process)
        self.callback(process.kill)

        def look():
            pending = re.findall(r"Pnd:\s+(\w+)", Path(f"/proc/{process.pid}/status").read_text())
            return pending, os.getpriority(os.PRIO_PROCESS, process.pid)

        return process.pid, look


def _state_of(path):
    found = path.lstat()
    content = path.read_bytes() if path.is_file() else None
    return content, found.st_mode, found.st_mtime_ns, found.st_ctime_ns


def _whether(take):
    """Whether anything has ever come."""
    came = []

    def look():
        with contextlib.suppress(BlockingIOError):
            came.append(take())
        return bool(came)

    return look
