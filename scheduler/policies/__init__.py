"""Policies: rules for choosing which task runs next. `policy.py` has the interface.

To add one, write its class in a file of this folder and name it in `SEEDED`. `explore --policy` then has it.
`--help` loads this module, so it imports a policy only when one is built.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import random

    from redrive.scheduler.policies.policy import Policy

# The randomised policies, as "file:class". Each class takes the last two arguments of `build`.
SEEDED = {
    "random": "at_random:AtRandom",
    "pct": "pct:PCT",
}
# What `explore --policy` accepts. "exhaustive" is explore's own search, and "mixed" a blend of several.
EXPLORE_POLICIES = ("mixed", *SEEDED, "exhaustive")


def build(name: str, rng: random.Random, picks: int) -> Policy:
    """Makes a policy that draws from `rng` alone. `picks` is about how many choices the run will have."""
    file, _, cls = SEEDED[name].partition(":")
    policy: Policy = getattr(importlib.import_module(f"{__name__}.{file}"), cls)(rng, picks)
    return policy
