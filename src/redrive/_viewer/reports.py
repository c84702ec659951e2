"""The report of an eval, as `redrive eval --json` prints it."""

from pathlib import Path
from typing import Any

from redrive._json import parsed
from redrive.store.errors import RedriveError


def read_report(file: str) -> dict[str, Any]:
    try:
        report = parsed(Path(file).read_bytes())
    except OSError as error:
        raise RedriveError(f"{file} cannot be read: {error.strerror}.") from None
    match report:
        case {"level": str(level), "tokens": int(tokens), "cases": list(cases)} if all(map(_is_case, cases)):
            return {"name": file, "level": level, "tokens": tokens, "cases": cases}
    raise RedriveError(f"{file} is no report of an eval. To make one: redrive eval PATH --json > FILE")


def _is_case(case: Any) -> bool:
    match case:
        case {
            "golden": str(),
            "verdict": str(),
            "why": str(),
            "rate": {"interval": list()},
            "trials": list(),
        }:
            return True
    return False
