"""Threads with a connection each wait for one another's locks. [erratic]"""

import contextlib
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

from kit import lookup


class Notes(sqlite3.Connection):
    def add(self, name):
        with self:
            self.execute("create table if not exists notes (what)")
            self.execute("insert into notes values (?)", [name])
            self.execute("insert into notes values (?)", [lookup(name)])
        return self.execute("select * from notes").fetchall()


def note(name):
    with contextlib.closing(sqlite3.connect("notes.db", factory=Notes)) as notes:
        return notes.add(name)


with ThreadPoolExecutor(3) as pool:
    print(*pool.map(note, "abc"), sep="\n")
os.remove("notes.db")
