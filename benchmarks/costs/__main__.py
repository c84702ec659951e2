"""What recording costs, beside the peers and in one run. benchmarks/README.md has the method.

./dev python benchmarks/costs [PART...] [--small] [--runtime NAME] [--alone] [--rounds N] [--write]
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

import part_calls
import part_chats
import part_import
import part_models
import part_race
import part_scale
import server
from bench import RUNTIMES, Bench
from environment import BUILD, MANUAL_PAGE, README

PARTS = {
    "calls": part_calls.calls,
    "sdk": part_models.sdk,
    "frameworks": part_models.frameworks,
    "chats": part_chats.chats,
    "events": part_scale.events,
    "tasks": part_scale.tasks,
    "import": part_import.imports,
    "race": part_race.race,
}
# The first table of these parts has redrive's own figures, and goes in the manual.
HEADLINE_PARTS = "calls", "chats"


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/costs", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} [all]")
    parser.add_argument("--small", action="store_true", help="a tenth of the work")
    parser.add_argument("--runtime", action="append", choices=RUNTIMES, help="may be repeated [all]")
    parser.add_argument("--alone", action="store_true", help="install and run no peer")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="samples of each figure [5]")
    parser.add_argument("--write", action="store_true", help="update the tables and the plot in the pages")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}, only {', '.join(PARTS)}")
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    if given.write and (given.small or given.runtime or given.alone):
        parser.error("--write is for full figures: leave out --small, --runtime and --alone")
    return given


def put_in_page(page: Path, part: str, paragraphs: list[str]) -> None:
    place = re.compile(rf"(<!-- costs {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    text = "\n\n".join(paragraphs)
    new, found = place.subn(lambda match: f"{match[1]}{text}\n{match[2]}", page.read_text(encoding="utf-8"))
    if not found:
        sys.exit(f"{page} has no place marked <!-- costs {part} -->")
    page.write_text(new, encoding="utf-8")


def main() -> None:
    given = options()
    BUILD.mkdir(parents=True, exist_ok=True)
    plot = (README.parent if given.write else BUILD) / "performance.svg"
    for part in given.parts or PARTS:
        began, load = time.perf_counter(), os.getloadavg()[0]
        # Not in /tmp, which may be memory, where a synced commit costs nothing.
        with (
            tempfile.TemporaryDirectory(dir=BUILD) as folder,
            server.running() as url,
            Bench(
                Path(folder), url, plot, given.runtime or RUNTIMES, given.rounds, given.small, given.alone
            ) as bench,
        ):
            tables = PARTS[part](bench)
        machine = f"Python {platform.python_version()}, {os.cpu_count()} cores of {platform.machine()}"
        load = max(load, os.getloadavg()[0])
        conditions = f"{machine}, load {load:.1f}."
        text = "\n\n".join([*tables, conditions])
        print(f"## {part} ({time.perf_counter() - began:.0f} s)\n\n{text}\n", flush=True)
        if given.write:
            if part in HEADLINE_PARTS:
                put_in_page(MANUAL_PAGE, part, [tables.pop(0), conditions])
            put_in_page(README, part, [*tables, conditions])


main()
