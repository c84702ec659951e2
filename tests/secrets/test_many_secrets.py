"""What a look for a new secret reads of the events before it."""

import collections
import os
import random

import redrive
from redrive.engine.secrets.logged import event_text, late_secrets, removing
from support.leaks import leaks


def shown_by(module, monkeypatch):
    counts = collections.Counter()

    def show_event(event, see):
        counts[event.seq] += 1
        event_text.show_event(event, see)

    monkeypatch.setattr(module, "show_event", show_event)
    return counts


@redrive.tool(effect="read")
def fetch(name, value):
    return {name: value}


def test_an_event_is_unpacked_once_however_many_secrets_follow(tmp_path, monkeypatch):
    counts = [shown_by(module, monkeypatch) for module in (late_secrets, removing)]
    issue = redrive.tool(lambda: {"access_token": os.urandom(16).hex()}, name="issue", effect="read")
    redrive.record(lambda: [issue() for _ in range(40)], store=tmp_path)
    # The start has the sources, and is too long to keep.
    assert {count for each in counts for seq, count in each.items() if seq > 0} == {1}


def test_draws_from_one_place_are_searched_as_one(tmp_path, monkeypatch):
    counts, token = shown_by(removing, monkeypatch), os.urandom(16).hex()

    def agent():
        fetch("plain", token)
        for _ in range(200):
            random.random()
        fetch("api_key", token)

    redrive.record(agent, store=tmp_path)
    assert 0 < len(counts) < 20 and leaks(tmp_path, token) == []
