"""The time to start, as whole processes."""

import subprocess
import sys
import time
from pathlib import Path

from bench import Bench
from environment import VARIABLES
from figures import Samples, judged, table

_REDRIVE = Path(sys.executable).with_name("redrive")
# With the ratio that each should keep to, if any.
_COMMANDS = {
    "import trio": ([sys.executable, "-c", "import trio"], float("inf")),
    "import redrive": ([sys.executable, "-c", "import redrive"], 1.5),
    "redrive --help": ([_REDRIVE, "--help"], 1.5),
    "from redrive import tool": ([sys.executable, "-c", "from redrive import tool"], float("inf")),
    "redrive record empty.py": ([_REDRIVE, "record", "empty.py"], float("inf")),
    "redrive replay last": ([_REDRIVE, "replay", "last"], float("inf")),
}


def imports(bench: Bench) -> list[str]:
    (bench.folder / "empty.py").touch()
    samples = Samples()
    for round in range(1 + bench.rounds):
        for name, (command, _) in _COMMANDS.items():
            began = time.perf_counter()
            subprocess.run(command, cwd=bench.folder, env=VARIABLES, capture_output=True, check=True)
            # The first round compiles.
            if round:
                samples.taken[name].append((time.perf_counter() - began) * 1e3)
    rows = [
        [f"`{name}`", samples.cell(name), judged(samples.ratio(name, "import trio"), target)]
        for name, (_, target) in _COMMANDS.items()
    ]
    return [table(["process", f"ms, median of {bench.rounds}", "ratio"], rows)]
