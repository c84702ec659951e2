"""Lets a client's SCRAM login succeed in a replay, which has neither the password nor the server's proof.

The log has zeros in place of that proof, since the password could be guessed from it. The client works out
what it expects as an HMAC of the login's messages, so in a replay that gives zeros too.
"""

import hmac
import re
import weakref
from typing import Any

from redrive.adapters.seams import agents_run
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.patching.patch import Patch

_CHALLENGE = re.compile(rb"r=[!-+\--~]{8,},s=[A-Za-z0-9+/=]+,i=\d")
_PROOF = re.compile(rb"(?<=v=)([A-Za-z0-9+/]{27}(?==)|[A-Za-z0-9+/]{43}(?==)|[A-Za-z0-9+/]{86}(?===))")

_challenges: weakref.WeakKeyDictionary[ActiveRun, set[bytes]] = weakref.WeakKeyDictionary()


def note_challenge(run: ActiveRun, received: bytes) -> bool:
    """Says whether the bytes hold a server's challenge, to which the client's proof is the reply."""
    if found := _CHALLENGE.search(received):
        _challenges.setdefault(run, set()).add(found[0])
    return found is not None


def without_proof(received: bytes) -> bytes:
    return _PROOF.sub(lambda proof: b"A" * len(proof[0]), received)


def _signature(message: object, real: bytes) -> bytes:
    run = agents_run() if _challenges and isinstance(message, bytes | bytearray) else None
    found = run and _CHALLENGE.search(message)  # type: ignore[call-overload]
    if not (run and found and found[0] in _challenges.get(run, ())):
        return real
    return run.only_live(lambda: real) or bytes(len(real))


class _Zeros(hmac.HMAC):
    """An HMAC whose digest is zeros."""

    __slots__ = ()

    def digest(self) -> bytes:
        return bytes(self.digest_size)


def _making(init: Any) -> Any:
    def __init__(self: Any, key: Any, msg: Any = None, *args: Any, **kwargs: Any) -> None:
        init(self, key, msg, *args, **kwargs)
        if type(self) is hmac.HMAC and not any(_signature(msg, b"\1")):
            self.__class__ = _Zeros

    return __init__


def adapt(patch: Patch) -> None:
    patch.wrap(hmac.HMAC, "__init__", _making)
    patch.wrap(hmac, "digest", lambda sign: lambda key, msg, digest: _signature(msg, sign(key, msg, digest)))
