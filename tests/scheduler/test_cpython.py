"""Recording changes no behaviour: CPython's own tests, from its `test` package, pass inside a recording."""

import json
import os
from pathlib import Path

import pytest

SUITE = """
    import json, sys, unittest
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]).run(result)
    failed = {test.id().rpartition(".")[2]: text for test, text in result.failures + result.errors}
    print()
    print(json.dumps([result.testsRun - len(result.skipped), failed]))
"""
MODULES = [
    *(f"test_asyncio.test_{name}" for name in ("locks", "queues", "taskgroups", "timeouts")),
    "test_queue",
    "test_concurrent_futures.test_thread_pool",
]


@pytest.mark.parametrize("module", MODULES)
def test_cpythons_tests_pass_while_recorded(module, project):
    if not Path(os.__file__).parent.joinpath("test", *module.split(".")).with_suffix(".py").exists():
        pytest.skip(f"this Python was installed without test.{module}")
    project.write("suite.py", SUITE)
    count, failed = json.loads(
        project.redrive("record", "suite.py", f"test.{module}").stdout.splitlines()[-1]
    )
    print(f"{module}: {count - len(failed)} of {count} pass")
    assert count > 10
    assert failed == {}
