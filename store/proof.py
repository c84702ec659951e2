"""Verifies a log: whether it is whole, unchanged and signed. Nothing here runs the agent's code.

The proof names the first event of a damaged block, or the event at which a signed run was cut or added to. If
the whole chain was computed again, it can say only that these are not the signed events.
"""

import os
from typing import Any, Literal

import attrs

from redrive.store import keys
from redrive.store.errors import DamagedRun
from redrive.store.format.chain import Damaged
from redrive.store.keys import from_json
from redrive.store.log import Log, reading
from redrive.store.writing.amending import amendments, events_named

Verdict = Literal["signed", "unsigned", "incomplete", "redacted", "tampered"]


@attrs.frozen
class Proof:
    """The result of verifying a log."""

    verdict: Verdict
    text: str
    holds: bool  # The log is intact. If a key was given, it is also complete and signed by that key.
    event: int | None = None  # The first that is in doubt or missing, if that can be told.
    run: str | None = None
    head: str | None = None
    events: int | None = None
    signer: str | None = None  # A key's fingerprint.
    # Of a redacted export: the original's `run`, `head` and `signer`, and what was `asked` and `withheld`.
    redacted: dict[str, Any] | None = None
    # For each time that secrets were taken out: its mark's `seq`, the `events`, and any `original` head.
    amended: list[dict[str, Any]] = attrs.Factory(list)


def verify(log: Log, key: str | os.PathLike[str] | None = None) -> Proof:
    """Verifies an open log. `key` is the file of the public key that must have signed it."""
    expected = None if key is None else keys.public_key(key)
    try:
        amended = amendments(log)
        ended, original = log.last.kind == "end" and log.gap is None, _original(log, len(amended))
    except DamagedRun as error:
        return tampered(error)
    # Opening the log has checked its chain, and that its signature is genuine and its own.
    signature, run = log.signature, f"Run {log.id}"
    signer = keys.fingerprint(signature.key) if signature else None
    holds = expected is None or (ended and signature is not None and signature.key == expected)
    proof = Proof(
        "signed",
        "",
        holds,
        None if ended else len(log),
        log.id,
        log.head,
        len(log),
        signer,
        original,
        amended,
    )
    if expected and signature and signature.key != expected:
        text = (
            f"{run} was signed with the key {signer}, not with {keys.fingerprint(expected)}: "
            "it is someone else's, or was changed and signed again."
        )
        return attrs.evolve(proof, verdict="tampered", text=text)
    seal = f"is signed with the key {signer}" if signature else "has no signature"
    if signature and signature.id != log.id:
        seal += f" under the id {signature.id}"
    extent = "is complete" if ended else f"stops after event {len(log) - 1}, as {_why_incomplete(log)}"
    text = f"{run} {extent}. Its chain is unbroken, and it {seal}."
    verdict: Verdict = "incomplete" if not ended else "signed" if signature else "unsigned"
    if original:
        by = f", signed with the key {original['signer']}" if original["signer"] else ""
        text += f" It is a redacted copy of the run with the head {original['head']}{by}. {withheld(log)}"
        verdict = "unsigned" if expected and not signature else "redacted"
    if amended:
        text += f" {_amended(amended)}"
    if log.start.startups and not original:
        if doubt := _doubt_about_startups(log):
            return attrs.evolve(proof, verdict="tampered", text=f"{text} But {doubt}.", holds=False)
        text += f" It follows the start-ups that it names: {', '.join(log.startup_ids())}."
    if log.stranded:
        text += f" Its writer was killed while taking a secret out of it. To finish: redrive scrub {log.id}"
    return attrs.evolve(proof, verdict=verdict, text=text)


def _doubt_about_startups(log: Log) -> str | None:
    """A run's signature covers the heads of its start-ups. One that was amended since needs its own."""
    found = {each.id: each for each in log.startups}
    for id, named in zip(log.startup_ids(), log.start.startups, strict=False):
        if (startup := found.get(id)) is None:
            return f"its start-up {id} is missing"
        signers = {each.signature and each.signature.key for each in (log, startup)}
        is_amended = amendments(startup) and (len(signers) == 1 or not log.signature)
        if startup.head not in named and not is_amended:
            return f"its start-up {id} is not the one that it names"
    return None


def _amended(amended: list[dict[str, Any]]) -> str:
    seqs = sorted({seq for each in amended for seq in each["events"]})
    text = f"Amended: a secret was taken out of {events_named(seqs)} after logging."
    if heads := [each["original"] for each in amended if each["original"]]:
        text += f" It says that it was made from the log with the head {heads[0]}, whose signature, if any, "
        text += "does not cover it."
    return text


def withheld(log: Log) -> str:
    """A sentence on what a redacted log lacks."""
    note = log.start.redacted
    assert note
    counts = ", ".join(f"{kind} {number:,}" for kind, number in note.withheld.items())
    asked = ", ".join(note.asked)
    repeats = "" if asked == "all" else ", and whatever repeats that text"
    return f"Withheld: {asked}{repeats}. Payloads left out: {counts or 'none'}."


def _original(log: Log, marks: int) -> dict[str, Any] | None:
    """What a redacted log says of its original, checked. `marks` counts amendments, which may be later."""
    with reading(f"Run {log.id}"):
        match log.start.data:
            case {
                "redacted": {"run": str(run), "head": str(head), "asked": [*asked], "withheld": dict(counts)}
            }:
                pass
            case {"redacted": _}:
                raise Damaged("its note of redaction is malformed", 0)
            case _:
                return None
        if any(type(word) is not str for word in asked) or any(type(n) is not int for n in counts.values()):
            raise Damaged("its note of redaction is malformed", 0)
        signer = None
        if fields := log.start.redacted and log.start.redacted.signature:
            # Redacting keeps every event, so this also shows that none was dropped on the way.
            signature = from_json(fields, f"Run {log.id}")
            signature.check(head, max(min(signature.events, len(log)), len(log) - marks), None)
            signer = keys.fingerprint(signature.key)
    return {"run": run, "head": head, "signer": signer, "asked": asked, "withheld": counts}


def tampered(error: DamagedRun) -> Proof:
    """The proof for a log that cannot even be opened. Accidents look the same as intent."""
    return Proof("tampered", str(error), False, error.event)


def _why_incomplete(log: Log) -> str:
    if log.gap is not None:
        return f"logging failed ({log.gap.rstrip('.')})"
    return "it is still being recorded" if log.active else "it has no end"
