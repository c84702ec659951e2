"""`redrive diff`."""

import json
from typing import Any

import attrs

from redrive._api.compare import compare
from redrive.cli.terminal import echo, inert


def diff(a: str, b: str, store: str | None, *, as_json: bool, **options: Any) -> int:
    comparison = compare(a, b, store=store, **options)
    for line in [json.dumps(attrs.asdict(comparison))] if as_json else map(inert, comparison._lines()):
        echo(line)
    return int(not comparison.same)
