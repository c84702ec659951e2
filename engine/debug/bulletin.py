"""Memory that a re-drive shares with the session, which can so follow one that is busy or has crashed."""

import mmap
import struct
import time

SIZE = 1 << 20
_HEAD = struct.Struct("qd")
# The byte after the head.
_BEGUN = _HEAD.size


class Bulletin:
    """The last event passed and the processor time spent by then, and a line for each module imported."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)
        self._offset = _BEGUN + 1

    def begin(self) -> None:
        self._memory[_BEGUN] = 1

    @property
    def has_begun(self) -> bool:
        return bool(self._memory[_BEGUN])

    def reach(self, seq: int) -> None:
        _HEAD.pack_into(self._memory, 0, seq, time.process_time())

    @property
    def reached(self) -> int:
        return int(_HEAD.unpack_from(self._memory)[0])

    @property
    def processor_time(self) -> float:
        return float(_HEAD.unpack_from(self._memory)[1])

    def find_spec(self, name: str, *unused: object) -> None:
        """On `sys.meta_path`, it hears of each import as that begins."""
        line = f"{name}\n".encode(errors="replace")
        if (end := self._offset + len(line)) < SIZE:
            self._memory[self._offset : end], self._offset = line, end

    def new_imports(self) -> list[str]:
        text = self._memory[self._offset : self._memory.find(b"\0", self._offset)].rpartition(b"\n")[0]
        self._offset += len(text) + bool(text)
        return text.decode().split()
