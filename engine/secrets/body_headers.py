"""Recomputes the HTTP headers that give a body's length and checksums, which a placeholder makes untrue."""

import base64
import functools
import hashlib
import re
import zlib
from collections.abc import Callable

OF_BODY = re.compile(
    r"(.+-)?(content-length|checksum(-(crc|sha|md5|xxhash)\w*)?|content-(md5|sha\d+|crc\w+|hash)|digest)"
    r"|x-goog-hash|upload-length|x-(file|upload)-size"
)
_ALGORITHM = r"md5|sha-?(?:1|256|384|512)|crc32c?|crc64nvme"
# As in `x-amz-checksum-sha256` and `Content-MD5`. A signed `x-hub-signature-256` cannot be made again.
_NAMED = re.compile(rf"(?:.+-)?({_ALGORITHM})")
# As in `Content-Digest: sha-256=:...:` and `x-goog-hash: crc32c=...,md5=...`.
_LISTED = re.compile(rf"(?i)\b({_ALGORITHM})(=:?|:)([\w+/]+=*)")
# Object stores make it of the MD5.
_ETAG = re.compile(r'(?<=")[0-9a-f]{32}(?="\Z)')
_LENGTHS = ("content-length", "x-goog-stored-content-length")
# The polynomial, reflected, and the size in bytes.
_CRCS = {"crc32c": (0x82F63B78, 4), "crc64nvme": (0x9A6C9329AC4BC9B5, 8)}

# Is given a value as it was recorded and as it would fit, and gives the one to serve.
Choose = Callable[[str, str], str]


def describes_body(name: str) -> bool:
    name = name.lower()
    return name == "etag" or bool(OF_BODY.fullmatch(name) or _NAMED.fullmatch(name))


def fitted(name: str, value: str, body: bytes, choose: Choose) -> str:
    """The header's value for this body."""

    def checksum(algorithm: str, old: str) -> str:
        return choose(old, _written_like(old, _digest(algorithm.lower().replace("-", ""), body)))

    name = name.lower()
    if name in _LENGTHS:
        return choose(value, str(len(body)))
    if name == "x-amz-crc32":
        return choose(value, str(zlib.crc32(body)))
    if name == "etag":
        return _ETAG.sub(lambda match: checksum("md5", match[0]), value)
    if match := _NAMED.fullmatch(name):
        return checksum(match[1], value)
    if OF_BODY.fullmatch(name):
        return _LISTED.sub(lambda match: match[1] + match[2] + checksum(match[1], match[3]), value)
    return value


def _written_like(old: str, digest: bytes) -> str:
    """One of another size, such as that of an upload in parts, is no checksum of the body."""
    if len(old) == 2 * len(digest) and not old.endswith("="):
        return digest.hex().upper() if old.isupper() else digest.hex()
    encoded = base64.b64encode(digest).decode()
    return encoded if len(encoded) == len(old) else old


def _digest(algorithm: str, body: bytes) -> bytes:
    if algorithm == "crc32":
        return zlib.crc32(body).to_bytes(4)
    if algorithm not in _CRCS:
        return hashlib.new(algorithm, body, usedforsecurity=False).digest()
    polynomial, size = _CRCS[algorithm]
    table = _table(polynomial)
    crc = ones = (1 << 8 * size) - 1
    for byte in body:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    return (crc ^ ones).to_bytes(size)


@functools.cache
def _table(polynomial: int) -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ polynomial * (crc & 1) for crc in table]
    return table
