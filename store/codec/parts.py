"""What an object is made of, by name, and how to spell the path to a part. Needs no class."""

import json

from redrive.store.codec.wire import Node, Tree, pairs, untext


def parts(node: Node) -> dict[str, Tree]:
    named: dict[str, Tree] = {}
    others: list[tuple[Tree, Tree]] = []
    if node.kind == "exception":
        message, args, cause, *context = node.body
        named = {"message": message, "args": args}
        if cause is not None:
            named["__cause__"] = cause
        if context:
            named["__context__"] = context[0]
        others = [item for item in node.fields.items() if item != ("message", message)]
    elif node.kind == "model":
        named = dict(node.fields)
        extra, private, _ = node.body
        others = pairs(extra or {}) + pairs(private or {})
    elif node.kind == "namespace":
        others = pairs(node.body)
    else:
        if node.kind == "enum":
            named["name"] = node.detail.get("name")
        if node.kind == "namedtuple":
            named.update(zip(node.detail["names"], node.body, strict=True))
        elif node.kind != "object":
            named["value"] = node.body
        others = list(node.fields.items())
    if any(type(name) is not str for name in named):
        raise ValueError("a field's name is not text")
    for key, tree in others:
        name = str(untext(key))
        while name in named:
            name += "_"
        named[name] = tree
    return named


def extend(path: str, step: object) -> str:
    """`path`, followed by a field name, key or index."""
    if type(step) is str:
        if step.isidentifier():
            return f"{path}.{step}" if path else step
        return f"{path}[{json.dumps(step)}]"
    if step is None or type(step) in (bool, int, float, bytes):
        return f"{path}[{step!r}]"
    return f"{path}[<{type(step).__name__}>]"
