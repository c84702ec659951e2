"""Adapts cryptography: loading a private key whose lines are placeholders gives a new key of that kind.

What a replayed agent signs is compared, and the signature is not.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from redrive.engine.secrets.placeholders import IN_BYTES
from redrive.scheduler.patching.patch import Patch

# The curve for each number of lines in a PEM file. An RSA key has many more.
_CURVES = {3: "SECP256R1", 4: "SECP384R1", 5: "SECP521R1", 6: "SECP521R1"}
_MOST_LINES_BUT_RSA = 9


@functools.lru_cache(16)
def _stand_in(data: bytes) -> Any:
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    lines = len(IN_BYTES.findall(data))
    if b"RSA" in data or lines > _MOST_LINES_BUT_RSA:
        return rsa.generate_private_key(public_exponent=65537, key_size=2048)
    if b"BEGIN EC " not in data and lines < 3:
        return ed25519.Ed25519PrivateKey.generate()
    return ec.generate_private_key(getattr(ec, _CURVES.get(lines, "SECP256R1"))())


def _loading(load: Callable[..., Any]) -> Callable[..., Any]:
    def load_or_make(data: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(data, bytes) and b"PRIVATE KEY-----" in data and IN_BYTES.search(data):
            return _stand_in(data)
        return load(data, *args, **kwargs)

    return load_or_make


def adapt(module: Any, patch: Patch) -> None:
    patch.wrap(module, "load_pem_private_key", _loading)
    # Its package hides behind a proxy for deprecated names, which `wrap` does not see through.
    if hasattr(package := sys.modules.get(module.__package__), "load_pem_private_key"):
        patch.set(package, "load_pem_private_key", patch.get(module, "load_pem_private_key"))
