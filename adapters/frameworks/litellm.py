"""litellm makes its ids with fastuuid, which is written in Rust, so no hook sees its entropy."""

import uuid
from typing import Any

from redrive.engine.reads import Imagination, read


def patch_uuid(module: Any) -> None:
    original, cls = module.uuid4, module.UUID

    def uuid4() -> Any:
        return cls(read("uuid4", lambda: str(original()), _made_up))

    module.uuid4 = uuid4


def _made_up(made_up: Imagination) -> str:
    return str(uuid.UUID(int=made_up.random.getrandbits(128), version=4))
