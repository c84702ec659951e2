import json
import os
import time

import attrs
import pytest

import redrive as library
from redrive.store.disk.state import read_state, write_state
from redrive.store.runs import Store
from support.exports import redrive


@library.tool(effect="read")
def look_up(name):
    return f"{name} lives in Łódź"


@library.tool
def refund(cents):
    return "refunded"


def agent(name, cents, customer=None):
    found = look_up(name)
    if customer:
        library.tag("customer", customer)
    if cents:
        refund(cents)
    if name == "nobody":
        raise LookupError(name)
    return found


class Shelf:
    """A store, with quick ways to fill it and to run commands on it."""

    def __init__(self, path):
        self.path, self.store, self.writers = path, Store(path), []

    def record(self, id, name="Ada", cents=0, customer=None, tags=None):
        return library.record(agent, name, cents, customer, id=id, store=self.path, tags=tags)

    def events(self, name="Ada", cents=0):
        """Of a run that is kept elsewhere."""
        elsewhere = self.path.with_name("elsewhere")
        with Store(elsewhere).open(library.record(agent, name, cents, store=elsewhere).id) as log:
            return list(log.events())

    def write(self, id, events, *, active=False, again=False):
        self.writers.append(writer := (self.store.reopen if again else self.store.create)(id, print))
        for event in events:
            writer.append(event.kind, event.task, event.time, dict(event.data))
        writer.commit() if active else writer.close()
        return writer

    def age(self, id, days):
        folder, then = self.path / "runs" / id, time.time() - days * 86_400
        write_state(folder, attrs.evolve(read_state(folder), made=int(then * 1e9)))
        os.utime(folder / "data.mdb", (then, then))

    def say(self, *args, **options):
        return redrive(*args, "--store", self.path, **options).text

    def ask(self, *args, **options):
        return [json.loads(line) for line in self.say(*args, "--json", **options).splitlines()]

    def ls(self, *filters):
        return [run["id"] for run in self.ask("ls", *filters)]

    def ship(self, url, **options):
        return {each["run"]: each["status"] for each in self.ask("ship", url, **options)}

    def holds(self, word):
        """The files that have it in their names or their bytes."""
        paths = self.path.rglob("*")
        return [p for p in paths if word in p.name or (p.is_file() and word.encode() in p.read_bytes())]


@pytest.fixture
def shelf(tmp_path):
    yield (shelf := Shelf(tmp_path / "dépôt des runs"))
    for writer in shelf.writers:
        writer.close()


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "l'archive été"
