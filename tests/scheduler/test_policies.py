"""Every policy in the table can be built by its name, and its seed decides all that it picks."""

import random
from types import SimpleNamespace

import pytest

from redrive.scheduler import policies


@pytest.mark.parametrize("name", policies.SEEDED)
def test_a_policy_picks_by_its_seed_alone(name):
    runnable = [SimpleNamespace(task=SimpleNamespace(path=f"main/work#{n}")) for n in range(3)]

    def picks(seed):
        policy = policies.build(name, random.Random(seed), 20)
        return [policy.pick(runnable) for _ in range(20)]

    assert picks(1) == picks(1)
    assert {index for seed in range(20) for index in picks(seed)} == {0, 1, 2}
