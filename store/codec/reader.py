"""Walks a tree to make its value."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from redrive.store.codec import classes
from redrive.store.codec.stand_ins import Unknown
from redrive.store.codec.wire import LEAVES, Node, Tree, Undecodable, pairs, parts

Read: TypeAlias = Callable[["Reader", Node], Any]


class Reader:
    """One walk over a tree. With `imports`, a class is imported if need be, and a missing one is an error."""

    def __init__(self, kinds: Mapping[str, Read], imports: bool) -> None:
        self._kinds = kinds
        self._found: dict[str, type | None] = {}
        self.imports = imports

    def read(self, tree: Tree) -> Any:
        cls = type(tree)
        if cls in LEAVES:
            return tree
        if cls is list:
            return [item if type(item) in LEAVES else self.read(item) for item in tree]
        if cls is dict:
            values = {}
            for key, item in tree.items():
                if type(key) is not str:
                    raise ValueError("a map has a key that is not text")
                values[key] = item if type(item) in LEAVES else self.read(item)
            return values
        if cls is not Node:
            raise ValueError(f"{cls.__name__} is no part of the format")
        if tree.kind not in self._kinds:
            raise ValueError(f"{tree.kind!r} is no kind of value")
        try:
            return self._kinds[tree.kind](self, tree)
        except classes.NoSuchClass as missing:
            self.tolerate(tree, missing)
        return Unknown(tree, self.read(parts(tree)))

    def mapping(self, tree: Tree) -> dict[Any, Any]:
        return {self.read(key): self.read(value) for key, value in pairs(tree)}

    def tolerate(self, node: Node, missing: classes.NoSuchClass) -> None:
        """Raises if the value is for the agent. A stand-in will do only for looking at a log."""
        if self.imports:
            raise Undecodable(f"The log holds a {classes.dotted(node.cls or node.kind)}, but {missing}.")

    def lookup(self, name: str) -> type | None:
        if name not in self._found:
            self._found[name] = classes.find(name, imports=self.imports)
        return self._found[name]

    def find(self, node: Node, fits: Callable[[type], bool]) -> Any:
        """The class that `node` names, provided that it is of the kind that the node claims."""
        if node.cls is None:
            raise ValueError(f"a {node.kind} names no class")
        cls = node.live or self.lookup(node.cls)
        if cls is None:
            raise classes.NoSuchClass("that class cannot be found")
        if not fits(cls):
            raise classes.NoSuchClass(f"the class of that name is not of the logged kind ({node.kind})")
        return cls
