import gc

import pytest

from redrive.adapters.install import install


@pytest.fixture(scope="session", autouse=True)
def cheap_forks():
    """Or each fork of this process would put the hooks in, and collect all that the other tests imported."""
    install()
    gc.collect()
    gc.freeze()
