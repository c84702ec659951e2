"""python-dotenv leaves alone a variable that is set, which a placeholder from the log must not count as."""

from typing import Any

from redrive.adapters.stdlib import environment
from redrive.scheduler.patching import Patch


def adapt(module: Any, patch: Patch) -> None:
    patch.wrap(module.DotEnv, "set_as_environment_variables", environment.giving_way())
