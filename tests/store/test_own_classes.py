"""Logs name some of redrive's own classes, which must be found again after their code has moved."""

import pytest

from redrive.store.codec import classes
from redrive.store.codec.own_classes import REAL_NAMES


@pytest.mark.parametrize("logged", REAL_NAMES)
def test_a_class_keeps_the_name_that_it_was_first_logged_under(logged):
    found = classes.find(logged, imports=True)
    assert f"{found.__module__}:{found.__qualname__}" == REAL_NAMES[logged]
    assert classes.name_of(found) == logged
