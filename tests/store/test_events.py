"""The event classes are the log's schema: what is written fits them, and what does not is refused."""

import copy
import pickle
from pathlib import Path

import attrs
import pytest

import redrive
from redrive.engine.events import validation
from redrive.engine.events.call_index import CallIndex, exchanges
from redrive.store import codec, events
from redrive.store.bundle import open_bundle
from redrive.store.events import Event
from redrive.store.memory import MemoryLog

BUNDLES = sorted(Path(__file__).parents[1].rglob("*.redrive"))
VALUE = codec.encode(1)


def event(seq, kind, **data):
    return Event(seq, kind, "main", 1.0, data)


def call(seq, effect="read", **more):
    fields = {"type": "tool", "name": "f", "ordinal": 0, "effect": effect, "args": VALUE, "site": "a.py:1"}
    return event(seq, "call", **fields, **more)


@pytest.fixture(scope="module")
def start():
    with open_bundle(next(each for each in BUNDLES if each.is_file())) as log:
        return log.start


def test_the_golden_bundles_have_only_declared_fields():
    files = [each for each in BUNDLES if each.is_file()]
    assert files
    for file in files:
        with open_bundle(file) as log:
            for each in validation.checked(log):
                assert each.data.keys() <= events.declared(type(each)).keys(), (file, each)


@pytest.mark.parametrize(
    ("kind", "data", "cls"),
    [
        ("result", {"call": 1, "status": "ok"}, events.ResultEvent),
        ("mark", {"type": "leak", "text": ""}, events.TextMark),
        ("mark", {"type": "from a later version"}, events.Mark),
        ("choice", {"index": 1, "pick": 0}, events.PickChoice),
        ("choice", {"index": 0, "back": 1.0}, events.ReturnChoice),
        ("from a later version", {"kind": 1, "seq": 9, "data": None, "is_admission": True}, Event),
    ],
)
def test_an_event_has_its_class_however_it_is_made(kind, data, cls):
    made = Event(3, kind, "main", 1.0, data)
    rebuilt = attrs.evolve(event(3, "spawn"), kind=kind, data=data)
    for each in (made, rebuilt, copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert (type(each), each.seq, each.kind, each.data) == (cls, 3, kind, data)
        assert each == made
        assert each.is_admission == (kind == "result")


def test_fields_are_read_only_attributes_with_defaults(start):
    made = call(1)
    assert (made.name, made.label, made.inner, made.parent) == ("f", "live", False, None)
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        made.name = "g"
    assert start.entry.kind == start.data["entry"]["kind"]
    assert type(events.AgentEntry({"kind": "module", "module": "m"})) is events.ModuleEntry


@pytest.mark.parametrize("flag", ["inner", "at_once"])
def test_an_answer_that_no_task_waited_for_is_no_admission(flag):
    assert not event(2, "result", call=1, status="ok", **{flag: True}).is_admission


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (call(1, parent=None), "parent"),
        (call(1, effect="other"), "effect"),
        (event(1, "read", source="x", site=["f"], value=VALUE), "site"),
        (event(1, "read", source="x", site=["f", 1]), "value"),
        (event(1, "result", call=0, status="ok", value=VALUE), "call"),
        (event(1, "mark", type="output", stream="stdout", value=VALUE), "value"),
        (event(1, "choice", index=0), "switch"),
        (event(1, "end", outcome="failed", value=VALUE), "error"),
    ],
)
def test_a_field_that_does_not_fit_is_named(start, bad, field):
    with pytest.raises(redrive.RedriveError, match=rf"event 1 \({bad.kind}\) has no valid '{field}'"):
        validation.check(MemoryLog("run", [start, bad]))


LOG = [
    call(1),
    call(2, "write"),
    event(3, "chunk", call=1, value=VALUE),
    event(4, "result", call=1, status="ok", value=VALUE),
]


def test_the_index_forgets_calls_that_have_ended():
    index = CallIndex()
    assert [index.add(each).call.seq for each in LOG] == [1, 2, 1, 1]
    assert list(index.by_seq) == [2]
    assert [each.status for each in index.unanswered()] == ["in_doubt"]
    assert [(each.call.seq, each.answers) for each in exchanges(LOG)] == [(1, LOG[2:]), (2, [])]


def test_the_index_can_keep_ended_calls_and_drop_chunks():
    index = CallIndex(keeps_ended=True, keeps_chunks=False)
    for each in LOG:
        index.add(each)
    assert (list(index.by_seq), list(index.open), index.by_seq[1].answers) == ([1, 2], [2], LOG[3:])
