"""The bytes that a chat takes, counting every file of a new store."""

from bench import Bench
from figures import table, times

_TURNS = 200, 2000
_PEERS = "reeltime", "DBOS", "LangGraph", "vcrpy", "cassetter"


def chats(bench: Bench) -> list[str]:
    """The long one sends 2 GB, so it runs only on the last runtime."""
    cases = [("redrive", runtime, _TURNS[0]) for runtime in bench.runtimes]
    cases += [(name, "threads", _TURNS[0]) for name in bench.peers(*_PEERS)]
    cases += [("redrive", bench.runtimes[-1], _TURNS[1])]
    own, peers = [], []
    for name, runtime, turns in cases:
        subject = bench.subject(name)
        unique = subject.record("model_works:chat", runtime, bench.size(turns)).result
        stored = subject.stored()
        sizes = [f"{bench.size(turns):,}", f"{unique / 1e3:,.0f}", f"{stored / 1e3:,.0f}"]
        (own if name == "redrive" else peers).append([f"{name} on {runtime}", *sizes, times(stored / unique)])
    head = ["chat", "turns", "KB of unique text", "KB stored", "ratio"]
    return [table(head, rows) for rows in (own, peers) if rows]
