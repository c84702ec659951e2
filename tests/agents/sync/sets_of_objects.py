"""Sets of the project's objects keep their order, whoever hashed them first. [varies]"""

import copy
import dataclasses
import os
import threading

import redrive


class Worker:
    def __init__(self, number):
        self.number = number


class Registering:
    def __init_subclass__(cls):
        pass


class Slotted:
    __slots__ = ("number",)
    __init__ = Worker.__init__


@dataclasses.dataclass(eq=False)
class Job(Registering):
    number: int


class Failure(Exception):
    number = property(lambda self: self.args[0])


@redrive.tool(effect="read")
def count(workers):
    return len(set(workers))


@redrive.tool(effect="read")
def hire():
    return [Job(number) for number in range(20)]


def show(objects):
    print([each.number for each in set(objects)])


kept = [Slotted(number) for number in range(20)]
show(kept)
for cls in (Worker, Job, Failure):
    # Others come and go at their addresses.
    {cls(number) for number in range(os.urandom(1)[0])}
    show(map(cls, range(20)))
workers = list(map(Worker, range(20)))
count(workers[::2])
show(workers)
show(copy.deepcopy(workers))
show(hire())
threading.Thread(target=show, args=[map(Worker, range(20))]).start()
