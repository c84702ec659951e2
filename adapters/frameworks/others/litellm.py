"""Logs litellm's ids as reads. It makes them with fastuuid, which is Rust, so no hook sees its entropy."""

from typing import Any

from redrive.adapters.stdlib.entropy import made_up_uuid4
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch


def adapt_uuid(module: Any, patch: Patch) -> None:
    cls = patch.get(module, "UUID")

    def as_read(original: Any) -> Any:
        return lambda: cls(read("uuid4", lambda: str(original()), made_up_uuid4))

    patch.wrap(module, "uuid4", as_read)
