"""python-dotenv leaves alone a variable that is set, which a placeholder from the log must not count as."""

from typing import Any

from redrive.adapters.stdlib import environment


def adapt(module: Any) -> None:
    loader = module.DotEnv
    loader.set_as_environment_variables = environment.giving_way()(loader.set_as_environment_variables)
