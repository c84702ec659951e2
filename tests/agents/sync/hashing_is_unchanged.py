"""However the project's classes hash under plain Python, they do so when recorded."""

import collections.abc
import dataclasses
import gc
import inspect
import pickle
import weakref

import attrs


class Mixin:
    pass


class Name(Mixin, str):
    pass


class Names(Mixin, list):
    pass


@dataclasses.dataclass(frozen=True)
class Point(Mixin):
    x: int


@dataclasses.dataclass
class Draft(Mixin):
    x: int


@attrs.frozen
class Size:
    x: int


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __hash__(self):
        return self.inner.__hash__()


class Member:
    def __init__(self):
        self.club = {self}

    def __del__(self):
        print("still a member:", self in self.club)
        self.club = None


plain = Mixin()
wrapped = {Wrapper(plain)}
print(hash(plain) == plain.__hash__(), next(iter(wrapped)) in wrapped, None.__hash__() == hash(None))
print(Name("a") in {"a"}, Point(1) in {Point(1)}, Size(1) in {Size(1)})
print([isinstance(each, collections.abc.Hashable) for each in (plain, Names(), Draft(1))])
print(sorted(vars(Mixin)), vars(plain), pickle.dumps(plain), Mixin.__hash__ is object.__hash__)
print(inspect.getmembers(plain, inspect.ismethod), inspect.getmembers(Mixin, inspect.isfunction))
many = [Mixin() for _ in range(20_000)]
print(len(set(map(hash, many))))
gone = weakref.ref(many[0])
del many
print(gone())
Member()
gc.collect()
try:
    type("Odd", (), {}, colour="red")
except TypeError as error:
    print(error)
last = Member()
