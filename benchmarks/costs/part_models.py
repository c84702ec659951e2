"""Real SDK calls and framework agents, recorded beside bare."""

from bench import Bench
from figures import Samples, table, times

_CALLS = {"plain": 60, "streamed": 2}
_TURNS = 15
# Neither runs on trio.
_FRAMEWORKS = {"pydantic_ai": ("asyncio",), "langgraph": ("asyncio", "threads")}


def sdk(bench: Bench) -> list[str]:
    names = ["bare", "redrive", *bench.peers("reeltime", "vcrpy", "cassetter")]
    subjects, samples = [bench.subject(name) for name in names], Samples()
    cases = [(work, runtime) for work in _CALLS for runtime in bench.runtimes]
    for round in range(1 + bench.rounds):
        for work, runtime in cases:
            size = bench.size(_CALLS[work]) if round else 1
            for subject in subjects:
                with samples.taking((work, subject.name, runtime)) as taken:
                    done = subject.record(f"model_works:{work}", runtime, size)
                    if round:
                        taken.append(done.seconds / size * 1e3)
                    elif subject.name != "bare":
                        # One that saw nothing would look cheap.
                        subject.replay()

    def cell(work: str, name: str, runtime: str) -> str:
        key = work, name, runtime
        if name == "bare" or (ratio := samples.ratio(key, (work, "bare", runtime))) is None:
            return samples.cell(key)
        return f"{samples.cell(key)}, {times(ratio)}"

    rows = [
        [work, name, *(cell(work, name, each) for each in bench.runtimes)]
        for work in _CALLS
        for name in names
    ]
    return [table([f"ms a call, median of {bench.rounds}", "by", *bench.runtimes], rows)]


def frameworks(bench: Bench) -> list[str]:
    subjects, samples = [bench.subject("bare"), bench.subject("redrive")], Samples()
    cases = [(work, each) for work, known in _FRAMEWORKS.items() for each in bench.runtimes if each in known]
    for round in range(1 + bench.rounds):
        for work, runtime in cases:
            size = bench.size(_TURNS) if round else 1
            for subject in subjects:
                done = subject.record(f"model_works:{work}", runtime, size)
                assert min(done.result) >= 4, "The agent did not call its tools."
                if round:
                    samples.taken[subject.name, work, runtime].append(done.cpu / size * 1e3)
    rows = [
        [
            " on ".join(case),
            *(samples.cell((name, *case)) for name in ("bare", "redrive")),
            times(samples.ratio(("redrive", *case), ("bare", *case))),
        ]
        for case in cases
    ]
    return [table([f"ms of CPU a turn, median of {bench.rounds}", "bare", "recorded", "ratio"], rows)]
