"""litellm makes its ids with fastuuid, which is written in Rust, so no hook sees its entropy."""

from typing import Any

from redrive.adapters.frameworks.made_up_ids import made_up_uuid4
from redrive.engine.reads import read


def adapt_uuid(module: Any) -> None:
    original, cls = module.uuid4, module.UUID

    def uuid4() -> Any:
        return cls(read("uuid4", lambda: str(original()), made_up_uuid4))

    module.uuid4 = uuid4
