"""How far a log can be trusted. Nothing here runs or imports the agent's code."""

import os
from typing import Literal

import attrs

from redrive.store import keys
from redrive.store.errors import DamagedRun
from redrive.store.log import Log

Verdict = Literal["signed", "unsigned", "incomplete", "redacted", "tampered"]


@attrs.frozen
class Proof:
    verdict: Verdict
    text: str
    holds: bool  # The log is intact. If a key was given, it is also complete and signed by that key.
    event: int | None = None  # The first that is in doubt or missing, if that can be told.
    run: str | None = None
    head: str | None = None
    events: int | None = None
    signer: str | None = None  # A key's fingerprint.


def verify(log: Log, key: str | os.PathLike[str] | None = None) -> Proof:
    """`key` is the file of the public key that must have signed it."""
    expected = None if key is None else keys.public_key(key)
    try:
        ended = log.last.kind == "end" and log.gap is None
    except DamagedRun as error:
        return tampered(error)
    # Opening the log has checked its chain, and that its signature is genuine and its own.
    signature, run = log.signature, f"Run {log.id}"
    signer = keys.fingerprint(signature.key) if signature else None
    proof = Proof("signed", "", expected is None, None, log.id, log.head, len(log), signer)
    if expected and signature and signature.key != expected:
        text = (
            f"{run} was signed with the key {signer}, not with {keys.fingerprint(expected)}: "
            "it is someone else's, or was changed and signed again."
        )
        return attrs.evolve(proof, verdict="tampered", text=text)
    signed = f"intact, and signed with the key {signer}" if signature else "intact, but bears no signature"
    if signature and signature.id != log.id:
        signed += f" under the id {signature.id}"
    if not ended:
        text = f"{run} stops after event {len(log) - 1}: {_why_incomplete(log)}. What there is is {signed}."
        return attrs.evolve(proof, verdict="incomplete", text=text, event=len(log))
    if signature is None:
        return attrs.evolve(proof, verdict="unsigned", text=f"{run} is complete and {signed}.")
    return attrs.evolve(proof, text=f"{run} is complete, {signed}.", holds=True)


def tampered(error: DamagedRun) -> Proof:
    """For a log that cannot even be opened. Accidents look the same as intent."""
    return Proof("tampered", str(error), False, error.event)


def _why_incomplete(log: Log) -> str:
    if log.gap is not None:
        return f"logging failed ({log.gap.rstrip('.')})"
    return "it is still being recorded" if log.active else "it has no end"
