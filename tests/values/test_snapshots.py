import collections
import copy
import dataclasses
import types
import weakref

import pytest

from redrive.engine.values.snapshots import Snapshot, apply_edit, fingerprint


@dataclasses.dataclass
class Cart:
    items: list
    note: str = ""


def graph():
    return {
        "cart": Cart([1, 2, 3]),
        "seen": {"a"},
        "queue": collections.deque([1]),
        "rows": [{"paid": False}],
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda root: root.update(new=[1]),
        lambda root: root.pop("seen"),
        lambda root: root["seen"].add("b"),
        lambda root: root["queue"].appendleft(0),
        lambda root: root["rows"][0].update(paid=True),
        lambda root: root["cart"].items.clear(),
        lambda root: setattr(root["cart"], "note", "gift"),
    ],
)
def test_a_change_shows_in_the_fingerprint_and_its_edits_repeat_it(change):
    root, other = graph(), graph()
    snapshot, before = Snapshot(root), fingerprint(root)
    assert fingerprint(root) == before and not list(snapshot.edits())
    change(root)
    assert fingerprint(root) != before
    for edit in snapshot.edits():
        apply_edit(other, *copy.deepcopy(edit))
    assert other == root


def test_a_cycle_ends_the_walk():
    root = types.SimpleNamespace(items=[])
    root.items += [root.items, root]
    snapshot, before = Snapshot(root), fingerprint(root.items)
    root.items.append(1)
    assert list(snapshot.edits()) == [(["items", 2], "set", 1)]
    assert fingerprint(root.items) != before


def test_a_fingerprint_keeps_nothing_alive():
    root = [Cart([])]
    cart, before = weakref.ref(root[0]), fingerprint(root)
    root.clear()
    assert cart() is None and fingerprint(root) != before


def test_a_frameworks_tool_may_replace_an_attribute_that_cannot_be_compared(project):
    project.write(
        "agent.py",
        """
        import asyncio, numpy
        from redrive.adapters.frameworks.tool_dispatch import call_tool

        class Index:
            def __init__(self):
                self.vectors = numpy.zeros(2)

            async def rebuild(self):
                self.vectors = numpy.ones(2)
                return "done"

        rebuild = Index().rebuild
        print(asyncio.run(call_tool("rebuild", rebuild, {}, rebuild)))
        """,
    )
    recorded = project.redrive("record", "agent.py")
    assert recorded.stdout == "done\n"
    assert "the tool rebuild changed self.vectors" in recorded.stderr
