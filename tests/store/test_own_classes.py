"""Logs name some of redrive's own classes, which must be found again after their code has moved."""

import pytest

from redrive.store.codec import classes
from redrive.store.codec.own_classes import REAL_NAMES


@pytest.mark.parametrize("logged", REAL_NAMES)
def test_a_class_keeps_the_name_that_it_was_first_logged_under(logged):
    found = classes.find(logged, imports=True)
    assert f"{found.__module__}:{found.__qualname__}" == REAL_NAMES[logged]
    assert classes.name_of(found) == logged


def test_finding_a_class_before_its_library_is_loaded_leaves_the_adapter_whole(project):
    project.write(
        "find.py",
        """
        import os
        from redrive.adapters.install import install
        from redrive.scheduler.patching import registry
        from redrive.store.codec import classes
        from redrive.store.codec.own_classes import REAL_NAMES

        install()
        for logged in {real.partition(":")[0]: logged for logged, real in REAL_NAMES.items()}.values():
            if not os.fork():
                print(bool(classes.find(logged, imports=True)), registry.misfits, flush=True)
                os._exit(0)
            os.wait()
        """,
    )
    assert set(project.python("find.py", cold=True).stdout.splitlines()) == {"True {}"}
