"""What the runs of one server all begin with. Finding it takes longer than most of a run's logging."""

import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

import attrs

from redrive.engine import recorder, surroundings
from redrive.engine.project import KeptSources, loaded_files
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.stacks import adopted


@attrs.frozen
class Preamble:
    secrets: Secrets
    modules: frozenset[str]
    start: dict[str, Any]


def preamble(patterns: Sequence[str]) -> Preamble:
    variables = tuple(vars(os.environ)["_data"].items())
    return _find(tuple(patterns), os.getcwd(), len(sys.modules), adopted(), variables)


@functools.lru_cache(4)
def _find(patterns: tuple[str, ...], *whatever_would_change_it: object) -> Preamble:
    secrets, files = Secrets(patterns), loaded_files()
    secrets.learn_environment(surroundings.environment())
    secrets.learn_dotenv()
    start = recorder.describe_process(secrets, KeptSources(secrets), files, have_run=True)
    return Preamble(secrets, frozenset(files), start)
