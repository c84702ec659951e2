"""How fast text is searched for credentials, and how much harmless text is hidden.

./dev python benchmarks/scanning.py [FOLDER]...

Each FOLDER is read as well as the standard library. A run knows three keys, as from its environment.
"""

import ast
import contextlib
import hashlib
import json
import random
import sys
import sysconfig
import time
import timeit
from pathlib import Path

from redrive.engine.secrets.scrubber import Secrets
from redrive.store import codec

LIBRARY = Path(sysconfig.get_path("stdlib"))
SIZE = 5_000_000


def knowing_keys() -> Secrets:
    secrets = Secrets()
    secrets.learn_environment({f"{name}_API_KEY": random.randbytes(24).hex() for name in "ABC"})
    return secrets


def sources() -> list[Path]:
    return sorted(file for file in LIBRARY.rglob("*.py") if "site-packages" not in file.parts)


def prose() -> str:
    """The paragraphs of the standard library's docstrings, in a new order each time round."""
    paragraphs = []
    for file in sources():
        with contextlib.suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())) if "test" not in str(file) else ():
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    paragraphs += (ast.get_docstring(node) or "").split("\n\n")
    sentences = [each for each in paragraphs if len(each) > 100 and "  " not in each.replace(".  ", "")]
    return "\n\n".join(random.choices(sentences, k=SIZE // 100))[:SIZE]


def values() -> dict[str, object]:
    text = prose()
    rows = [
        {"id": random.randbytes(12).hex(), "title": text[at : at + 60], "price": at, "author": "Ann Lee"}
        for at in range(0, SIZE // 2, 60)
    ]
    return {
        "prose": text,
        "prose, as a chat": [
            {"role": "user", "content": text[at : at + 2000]} for at in range(0, SIZE, 2000)
        ],
        "source code": "".join(file.read_text(errors="replace") for file in sources()[::5])[:SIZE],
        "JSON with ids": json.dumps(rows).encode(),
        "the same as dicts": rows,
        "random bytes": random.randbytes(SIZE),
    }


def seconds(work) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=5))


def speeds() -> None:
    print("| value | MB/s | time, beside SHA-256's |\n| --- | ---: | ---: |")
    for name, value in values().items():
        encoded, secrets = codec.encode(value), knowing_keys()
        took = seconds(lambda: secrets.scrub(encoded))  # noqa: B023
        hashing = seconds(lambda: hashlib.sha256(encoded).digest())  # noqa: B023
        print(f"| {name} | {len(encoded) / took / 1e6:.0f} | {took / hashing:.0f}x |")


def hidden_in(name: str, files: list[Path]) -> None:
    count = size = 0
    for file in files:
        (secrets := Secrets()).scrub_text(data := file.read_bytes())
        count, size = count + len(secrets.register.names), size + len(data)
    print(f"{name}: {count} strings hidden in {len(files)} files of {size / 1e6:.1f} MB")


if __name__ == "__main__":
    random.seed(0)
    speeds()
    hidden_in("The standard library", sources())
    for folder in sys.argv[1:]:
        hidden_in(folder, [file for file in Path(folder).rglob("*") if file.is_file()])
