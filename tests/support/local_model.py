"""A small real model on loopback. It is slow, so tests use it only on request."""

import os
import sys

import pytest

from support.commands import SHARED

_TOOL = SHARED / "tools" / "local-model"


def python_with_model(project, *args, env=None, timeout=840):
    """`project.python`, with the model served for as long as it runs."""
    if os.environ.get("REDRIVE_TEST_LOCAL_MODEL") != "1":
        pytest.skip("set REDRIVE_TEST_LOCAL_MODEL=1 to run it on a real model")
    if not _TOOL.exists():
        pytest.skip("../shared/tools/local-model is not there")
    # Its first use installs the model, for which it needs this machine's settings.
    return project.python(_TOOL, sys.executable, *args, env=os.environ | (env or {}), timeout=timeout)
