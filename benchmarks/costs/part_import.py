"""The time to start, as whole processes."""

import subprocess
import sys
import time
from pathlib import Path

from bench import Bench
from environment import VARIABLES
from figures import Samples, table, times

_REDRIVE = Path(sys.executable).with_name("redrive")
_COMMANDS = {
    "import trio": [sys.executable, "-c", "import trio"],
    "import redrive": [sys.executable, "-c", "import redrive"],
    "redrive --help": [_REDRIVE, "--help"],
    "from redrive import tool": [sys.executable, "-c", "from redrive import tool"],
    "redrive record empty.py": [_REDRIVE, "record", "empty.py"],
    "redrive replay last": [_REDRIVE, "replay", "last"],
}


def imports(bench: Bench) -> list[str]:
    (bench.folder / "empty.py").touch()
    samples = Samples()
    for round in range(1 + bench.rounds):
        for name, command in _COMMANDS.items():
            began = time.perf_counter()
            subprocess.run(command, cwd=bench.folder, env=VARIABLES, capture_output=True, check=True)
            # The first round compiles.
            if round:
                samples.taken[name].append((time.perf_counter() - began) * 1e3)
    rows = [
        [f"`{name}`", samples.cell(name), times(samples.ratio(name, "import trio"))] for name in _COMMANDS
    ]
    return [table(["process", f"ms, median of {bench.rounds}", "ratio"], rows)]
