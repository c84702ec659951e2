"""Signatures of runs, and the Ed25519 keys that make them, in the PEM files that OpenSSL reads and writes."""

import codecs
import contextlib
import functools
import hashlib
import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
from attrs.validators import instance_of, matches_re, optional

from redrive.store.errors import RedriveError
from redrive.store.files import sync, write_synced
from redrive.store.format.chain import Damaged

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


VARIABLE = "REDRIVE_SIGNING_KEY"
_MAX_BYTES = 16 << 10
_SIGNATURE = "signature"
_VERSION = 1


def fingerprint(public: str) -> str:
    """A name for a public key, short enough for a person to compare."""
    return hashlib.sha256(bytes.fromhex(public)).hexdigest()[:32]


def generate(path: str) -> str:
    """Write a new pair to `path` and `path`.pub, and return the public key. Nothing is overwritten."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    public = key.public_key().public_bytes(forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo)
    with contextlib.ExitStack() as on_error:
        for name, mode, data in ((path, 0o600, private), (f"{path}.pub", 0o644, public)):
            try:
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    on_error.callback(os.unlink, name)
                    file.write(data)
                    file.flush()
                    sync(file.fileno())
            except FileExistsError:
                raise RedriveError(f"{name} already exists, and a key is never overwritten.") from None
            except OSError as error:
                raise RedriveError(f"{name} cannot be written: {error.strerror}.") from None
        on_error.pop_all()
    return key.public_key().public_bytes_raw().hex()


def public_key(path: str | os.PathLike[str]) -> str:
    """The key in this file, in hex."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    data = _read(path := os.fspath(path))
    with contextlib.suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_public_key(data), Ed25519PublicKey):
            return key.public_bytes_raw().hex()
    if b"PRIVATE KEY" in data:
        raise RedriveError(f"{path} is a private key: give its public half, {path}.pub.")
    raise RedriveError(f"{path} is no Ed25519 public key in PEM form, such as `redrive keygen` writes.")


def signing_key() -> "Ed25519PrivateKey | None":
    """The key that the environment names. It is read again only once its file has changed."""
    if not (name := os.environ.get(VARIABLE)):
        return None
    if "PRIVATE KEY" in name:
        raise RedriveError(f"{VARIABLE} holds a key, and should hold the path of its file.")
    path = os.path.expanduser(name)
    try:
        status = os.stat(path)
    except OSError as error:
        raise RedriveError(f"The key {path} cannot be read: {error.strerror}.") from None
    return _private_key(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))


def signing_key_or_warn() -> "Ed25519PrivateKey | None":
    """`signing_key` for a run, which goes on unsigned whatever is wrong with the key."""
    try:
        return signing_key()
    except (RedriveError, ImportError) as error:
        warn_unsigned(str(error))
        return None


@functools.lru_cache(maxsize=16)
def warn_unsigned(reason: str) -> None:
    """Logs a warning. Cached, so that a server gives each reason once."""
    logging.getLogger("redrive").warning(
        "redrive: runs are not signed, though %s is set. %s", VARIABLE, reason
    )


@functools.lru_cache(maxsize=1)
def _private_key(path: str, version: object) -> "Ed25519PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    data = _read(path)
    with contextlib.suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_private_key(data, None), Ed25519PrivateKey):
            return key
    if b"PUBLIC KEY" in data:
        raise RedriveError(f"{path} is a public key: signing takes its private half.")
    raise RedriveError(f"{path} is no unencrypted Ed25519 key in PEM form, such as `redrive keygen` writes.")


def _read(path: str) -> bytes:
    try:
        # Opening a pipe would wait for ever.
        if os.path.exists(path) and not os.path.isfile(path):
            raise OSError("it is not a regular file")
        with open(path, "rb") as file:
            return file.read(_MAX_BYTES).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise RedriveError(f"The key {path} cannot be read: {error.strerror or error}.") from None


@attrs.frozen
class Signature:
    """A key's signed statement that a run had this id, these events and this gap."""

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
    """Writes it atomically, since half a signature would look like tampering."""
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
