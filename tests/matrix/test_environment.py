"""Each lane of the matrix runs this, to show that it tests the installed package and not the checkout."""

import os
from pathlib import Path

import pytest

import redrive.engine

ENVIRONMENT = os.environ.get("REDRIVE_TEST_ENVIRONMENT")


@pytest.mark.skipif(not ENVIRONMENT, reason="only for the lanes of ./dev python tests/matrix")
def test_tests_and_their_commands_import_the_installed_copy(project):
    in_command = project.python("-c", "import redrive.engine; print(redrive.engine.__file__)").stdout
    for file in (redrive.engine.__file__, in_command.strip()):
        assert Path(file).resolve().is_relative_to(ENVIRONMENT)
