"""A fingerprint is a short digest of a secret, by which a replay tells the same secret from another.

A digest of a password would let a reader of the log test guesses. So unless a secret is long and random, its
digest is keyed, with a key that stays in the user's home folder and is in no store or bundle.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from redrive.engine.secrets.detection import values
from redrive.engine.secrets.detection.names import Strength, strength
from redrive.engine.secrets.placeholders import PATTERN_LABEL
from redrive.scheduler.task import acting_as

# For a signature, which a replayed agent makes with a placeholder for its key. What it signs is compared.
SIGNATURE = "signature"
_SIGNATURE_LABELS = ("sig", "signature")
_SIGNED_CLAIMS = re.compile(rb"eyJ[\w-]+\.[\w-]+(?=\.[\w-]+=*\Z)")
_KEY_BYTES = 32


def of(value: bytes, label: str) -> str:
    if label in _SIGNATURE_LABELS:
        return SIGNATURE
    is_chosen = label == PATTERN_LABEL or strength(label) is Strength.PASSWORD
    is_safe = not is_chosen and len(value) >= 20 and values.looks_random(value, 16)
    return _digest(value, b"" if is_safe else _own_key(_key_file(), may_make=True))


def candidates(value: bytes) -> list[str]:
    """The fingerprints that `value` may have been given on this machine."""
    return [_digest(value, key) for key in {b"", _own_key(_key_file())}]


def of_words(words: Iterable[bytes]) -> dict[str, bytes]:
    """The words by their keyed fingerprints, which they would have as guessable secrets."""
    key = _own_key(_key_file())
    return {_digest(word, key): word for word in words} if key else {}


def is_like_a_signature(value: bytes) -> bool:
    return bool(re.fullmatch(rb"[\w.~+/=%-]{12,}", value)) and values.looks_random(value)


def can_check(fingerprint: str) -> bool:
    return fingerprint.partition(":")[0] in ("", _name_of(_own_key(_key_file())))


def _digest(value: bytes, key: bytes) -> str:
    # A JWT's signature differs in a replay too.
    part = claims[0] if (claims := _SIGNED_CLAIMS.match(value)) else value
    return f"{_name_of(key)}:{hashlib.blake2s(part, key=key, digest_size=6, person=b'redrive').hexdigest()}"


@functools.cache
def _name_of(key: bytes) -> str:
    return hashlib.blake2s(key=key, digest_size=3).hexdigest() if key else ""


def _key_file() -> str:
    with acting_as(None):
        folder = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        return os.path.join(folder, "redrive", "fingerprint-key")


_keys: dict[str, bytes] = {}


def _own_key(file: str, *, may_make: bool = False) -> bytes:
    """This user's key. If it cannot be saved it ends with the process, and later replays cannot check."""
    if file not in _keys or (may_make and not _keys[file]):
        with acting_as(None):
            key = _read(file)
            if may_make and not key:
                with contextlib.suppress(OSError):
                    _make(Path(file), key := os.urandom(_KEY_BYTES))
                key = _read(file) or key
        _keys[file] = key
    return _keys[file]


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes()[:_KEY_BYTES]
    except OSError:
        return b""


def _make(file: Path, key: bytes) -> None:
    """Saves the key. Of processes that do this at once, the first wins."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.urandom(6).hex()}")
    draft.touch(0o600)
    try:
        draft.write_bytes(key)
        os.link(draft, file)
    finally:
        draft.unlink()
