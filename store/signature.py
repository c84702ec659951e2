"""A key's word that a run had this id, these events and this gap."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
from attrs.validators import instance_of, matches_re, optional

from redrive.store.chain import Damaged
from redrive.store.errors import RedriveError
from redrive.store.files import write_synced

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_SIGNATURE = "signature"
_VERSION = 1
_MAX_BYTES = 16 << 10


@attrs.frozen
class Signature:
    id: str = attrs.field(validator=instance_of(str))
    head: str = attrs.field(validator=matches_re("[0-9a-f]{64}"))
    events: int = attrs.field(validator=instance_of(int))
    gap: str | None = attrs.field(validator=optional(instance_of(str)))
    key: str = attrs.field(validator=matches_re("[0-9a-f]{64}"))
    value: str = attrs.field(default="0" * 128, validator=matches_re("[0-9a-f]{128}"))

    @property
    def statement(self) -> bytes:
        """What is signed. The first line keeps a signature made for another purpose from passing."""
        fields = json.dumps([self.id, self.head, self.events, self.gap, self.key])
        return f"redrive signature {_VERSION}\n{fields}\n".encode()

    def as_json(self) -> dict[str, Any]:
        return {"version": _VERSION, **attrs.asdict(self)}

    def check(self, head: str, events: int, gap: str | None) -> None:
        """Raises `Damaged` unless it is genuine, and speaks of this log."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
            key.verify(bytes.fromhex(self.value), self.statement)
        except (InvalidSignature, ValueError):
            raise Damaged("its signature is not genuine") from None
        if events != self.events:
            raise Damaged(
                f"it was signed with {self.events} events, and has {events}", min(events, self.events)
            )
        if head != self.head:
            raise Damaged("its events are not the ones that were signed")
        if gap != self.gap:
            raise Damaged("its gap is not the one that was signed")


def sign(key: "Ed25519PrivateKey", id: str, head: str, events: int, gap: str | None) -> Signature:
    blank = Signature(id, head, events, gap, key.public_key().public_bytes_raw().hex())
    return attrs.evolve(blank, value=key.sign(blank.statement).hex())


def from_json(fields: Any, name: str) -> Signature:
    if type(fields) is not dict or type(version := fields.get("version")) is not int or version < 1:
        raise Damaged("its signature is malformed")
    if version > _VERSION:
        raise RedriveError(f"{name} has a signature of version {version}, and needs a newer redrive.")
    try:
        return Signature(**{field: fields[field] for field in attrs.fields_dict(Signature)})
    except (ValueError, TypeError, KeyError):
        raise Damaged("its signature is malformed") from None


def write_signature(folder: Path, signature: Signature) -> None:
    """Whole or not at all, since half a signature would look like tampering."""
    partial = folder / f"{_SIGNATURE}.partial"
    write_synced(partial, os.O_TRUNC, [json.dumps(signature.as_json()).encode(), b"\n"])
    partial.replace(folder / _SIGNATURE)


def remove_signature(folder: Path) -> None:
    (folder / _SIGNATURE).unlink(missing_ok=True)


def read_signature(folder: Path) -> Signature | None:
    try:
        with open(folder / _SIGNATURE, "rb") as file:
            return from_json(json.loads(file.read(_MAX_BYTES)), f"Run {folder.name}")
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError):
        raise Damaged("its signature is malformed") from None
