"""The bytes that a chat takes, counting every file of a new store."""

from bench import Bench
from figures import judged, table

_TURNS = 200, 2000
_PEERS = "reeltime", "DBOS", "LangGraph", "vcrpy", "cassetter"


def chats(bench: Bench) -> list[str]:
    """The long one sends 2 GB, so it runs only on the last runtime."""
    cases = [("redrive", runtime, _TURNS[0]) for runtime in bench.runtimes]
    cases += [(name, "threads", _TURNS[0]) for name in bench.peers(*_PEERS)]
    cases += [("redrive", bench.runtimes[-1], _TURNS[1])]
    rows = []
    for name, runtime, turns in cases:
        subject = bench.subject(name)
        unique = subject.record("model_works:chat", runtime, bench.size(turns)).result
        stored = subject.stored()
        sizes = [f"{bench.size(turns):,}", f"{unique / 1e3:,.0f}", f"{stored / 1e3:,.0f}"]
        rows.append([f"{name} on {runtime}", *sizes, judged(stored / unique, 1.2 + 128e3 / unique)])
    return [table(["chat", "turns", "KB of unique text", "KB stored", "ratio"], rows)]
