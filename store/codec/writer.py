"""Walks a value to make its tree, noting whatever a copy would lose."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from redrive.store.codec import classes, sizes
from redrive.store.codec.stand_ins import Owner
from redrive.store.codec.wire import MAX_DEPTH, Node, Tree, load, text

Write: TypeAlias = Callable[["Writer", Any], Tree]
# By address: an object, and what is written in its place.
Instead: TypeAlias = Mapping[int, tuple[object, object]]
NOTHING: Instead = {}

# Gives what to write in the place of a part that cannot be encoded.
Substitute: TypeAlias = Callable[[Any], object]

# Encoded values, by name.
Fields: TypeAlias = Mapping[str, bytes]
# Given such a part and what holds it, outermost first, gives what to log beside its type.
Describe: TypeAlias = Callable[[Any, Sequence[object]], Fields]

_AS_THEY_ARE = frozenset({type(None), bool, int, float})
# What a container or an object adds to the size. Its tree takes several times this.
_BRANCH = 64


class Refused(Exception):
    """Part of a value cannot be encoded. The path to it is gathered as this rises, innermost step first."""

    def __init__(self, value: object, reason: str) -> None:
        self.culprit = classes.dotted(classes.name_of(type(value)))
        self.reason = reason
        self.steps: list[object] = []


class Writer:
    """One walk over a value. With `is_result` more is written, since a result is rebuilt for the agent.

    Arguments are only compared.
    """

    def __init__(
        self,
        choose: Callable[[type], Write | None],
        *,
        lenient: bool = False,
        instead: Instead = NOTHING,
        is_result: bool = False,
        substitute: Substitute | None = None,
        look: Describe | None = None,
    ) -> None:
        self._instead, self._substitute, self._look = instead, substitute, look
        self._choose = choose
        self._lenient = lenient
        self._open: dict[int, object] = {}
        self._on_a_cycle: dict[int, object] = {}
        self._next_look = sizes.LARGE
        self.is_result = is_result
        # The ways in which a copy would differ.
        self.losses: list[str] = []
        self.omissions = self.size = 0
        self.has_live = False
        self.classes: set[type] = set()

    def lose(self, what: str) -> None:
        self.losses.append(what)

    def omit(self, name: str) -> None:
        self.omissions += 1
        self.lose(f"the {classes.dotted(name)} in it is logged by its type alone")

    def grow(self, size: int) -> None:
        """Counts bytes that are about to be copied, and raises `MemoryError` if there is no room."""
        self.size += size
        if self.size > self._next_look:
            sizes.need_room(self.size, sizes.COPIES_TO_LOG)
            self._next_look = self.size * 3 // 2

    def write(self, value: Any, *, lenient: bool = False) -> Tree:
        cls = type(value)
        if cls is str:
            if value.isascii():
                self.size += len(value)
                return value
            self.grow(value.__sizeof__())
            return text(value)
        if cls in _AS_THEY_ARE:
            return value
        if cls is bytes:
            self.size += len(value)
            return value
        identity = id(value)
        if identity in self._instead:
            return self.write(self._instead[identity][1])
        was_lenient = self._lenient
        self._lenient = lenient = lenient or was_lenient
        try:
            if identity in self._open or ((lenient or self._substitute) and identity in self._on_a_cycle):
                self._note_cycle(identity)
                raise Refused(value, "it contains itself")
            write = Writer.mapping if cls is dict else Writer.items if cls is list else self._choose(cls)
            if write is None:
                raise Refused(value, "its type is not supported")
            if len(self._open) >= MAX_DEPTH:
                raise Refused(value, f"it is nested more than {MAX_DEPTH} deep")
            self.grow(_BRANCH + sizes.ITEM * len(value) if cls is list or cls is dict else _BRANCH)
            self._open[identity] = value
            try:
                return write(self, value)
            finally:
                del self._open[identity]
        except MemoryError:
            raise
        except Exception as error:
            if lenient:
                return self.opaque(value)
            if self._substitute:
                # With a writer of its own, since this one may be at its greatest depth.
                other = Writer(self._choose)
                tree = other.write(self._substitute(value))
                self.size += other.size
                return tree
            if isinstance(error, Refused):
                raise
            raise Refused(value, f"{type(error).__name__}: {error}") from error
        finally:
            self._lenient = was_lenient

    def opaque(self, value: object) -> Node:
        self.omit(name := classes.name_of(type(value.value if type(value) is Owner else value)))
        # What closes a cycle is written where the cycle begins.
        if self._look is None or id(value) in self._open or id(value) in self._on_a_cycle:
            return Node("opaque", cls=name)
        fields = self._look(value, list(self._open.values()))
        self.grow(sum(map(len, fields.values())))
        return Node("opaque", cls=name, fields={key: load(fields[key]) for key in sorted(fields)})

    def _note_cycle(self, identity: int) -> None:
        # A lenient walk goes on past a cycle. Entering its members only once keeps that walk from
        # taking every path through a densely linked graph.
        if identity in self._open:
            members = list(self._open.items())
            self._on_a_cycle.update(members[list(self._open).index(identity) :])

    def items(self, values: Iterable[Any], *, lenient: bool = False) -> list[Tree]:
        trees: list[Tree] = []
        try:
            for value in values:
                trees.append(self.write(value, lenient=lenient))
        except Refused as refused:
            refused.steps.append(len(trees))
            raise
        return trees

    def mapping(self, values: dict[Any, Any], *, lenient: bool = False) -> Tree:
        trees = {}
        key = None
        try:
            for key, value in values.items():
                if type(key) is not str or not (key.isascii() or text(key) is key):
                    break
                trees[key] = self.write(value, lenient=lenient)
            else:
                return trees
            rows = [[key, tree] for key, tree in trees.items()]
            for key, value in list(values.items())[len(rows) :]:
                rows.append([self.write(key, lenient=lenient), self.write(value, lenient=lenient)])
        except Refused as refused:
            refused.steps.append(key)
            raise
        return Node("dict", rows)

    def node(
        self,
        kind: str,
        cls: type,
        body: Tree = None,
        fields: Tree = None,
        detail: dict[str, Any] | None = None,
    ) -> Node:
        """A node that names `cls`."""
        if isinstance(fields, Node):
            raise ValueError("the name of an attribute is not text")
        self.classes.add(cls)
        name, live = classes.name_of(cls), None
        if classes.in_module(name) is not cls:
            classes.note_seen(name, cls)
            live = cls
            self.has_live = True
        return Node(kind, body, name, fields or {}, detail or {}, live)
