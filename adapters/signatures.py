"""Logs the outcome of each signature and password check in a request's run, as a read.

A replay has only placeholders for the request's token and the app's key, so it could not work that out.
"""

import functools
import hmac
from collections.abc import Callable
from typing import Any

from redrive.engine.run.calls import current_run
from redrive.engine.run.reads import read
from redrive.engine.secrets.detection.values import SHORTEST
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import here

# By module: the functions whose results are logged. Those with a star give a new credential.
FUNCTIONS = {
    "argon2": "PasswordHasher.verify *PasswordHasher.hash PasswordHasher.check_needs_rehash",
    "bcrypt": "checkpw *hashpw",
    "django.contrib.auth.hashers": "verify_password *make_password",
    "django.core.signing": "Signer.unsign *Signer.sign Signer.unsign_object *Signer.sign_object"
    " TimestampSigner.unsign *TimestampSigner.sign",
    "django.middleware.csrf": "_check_token_format _does_token_match *_get_new_csrf_string"
    " *_mask_cipher_secret *_unmask_cipher_token",
    "django.utils.crypto": "*get_random_string",
    "itsdangerous": "Signer.unsign *Signer.sign TimestampSigner.unsign *TimestampSigner.sign"
    " Serializer.loads *Serializer.dumps TimedSerializer.loads",
    "jose.jwt": "decode *encode get_unverified_header get_unverified_claims",
    "jwt.api_jws": "get_unverified_header",
    # Not `decode_complete`, from whose result the token could be put together again.
    "jwt.api_jwt": "PyJWT.decode *PyJWT.encode decode *encode",
    "passlib.context": "CryptContext.verify *CryptContext.hash",
    "pwdlib": "PasswordHash.verify *PasswordHash.hash",
    "werkzeug.security": "check_password_hash *generate_password_hash",
}


def _logged(name: str, is_credential: bool, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    compute = functools.partial(function, *args, **kwargs)
    if not (here.task and (run := current_run()) and run.is_hosted):
        return compute()

    def fetch() -> Any:
        result = compute()
        if is_credential and isinstance(result, str | bytes) and len(result) >= SHORTEST:
            run.secrets.hide(result if isinstance(result, str) else result.decode("latin-1"), "signed")
        return result

    # Code that the recording lacks has it computed after all.
    return read(f"signature {name}", fetch, lambda made_up: compute())


def adapt(module: Any, patch: Patch) -> None:
    for entry in FUNCTIONS[module.__name__].split():
        *path, name = entry.lstrip("*").split(".")
        owner = functools.reduce(lambda each, part: getattr(each, part, None), path, module)
        # Older versions lack some. Should a check go unlogged, it fails on replay, and so shows.
        if hasattr(owner, name) or name.startswith("_"):
            patch.wrap(owner, name, functools.partial(_wrapper, entry))


def _wrapper(entry: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: _logged(entry.lstrip("*"), entry[0] == "*", function, *args, **kwargs)


def adapt_python(patch: Patch) -> None:
    patch.rebind(*for_agent({hmac.compare_digest: functools.partial(_logged, "compare_digest", False)}))
