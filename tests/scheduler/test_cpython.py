"""Recording changes no behaviour: CPython's own tests, from its `test` package, pass inside a recording."""

import json
import os
from pathlib import Path

import pytest

ITEMS = int(os.environ.get("REDRIVE_TEST_QUEUE_ITEMS", "100"))
SUITE = """
    import json, sys, unittest
    if sys.argv[1] == "test.test_queue":
        # It passes up to 10,000 items among 100 threads, which here take turns.
        from test.test_queue import BaseSimpleQueueTest as tests
        run_threads = tests.run_threads
        def with_fewer(self, threads, queue, items, *rest):
            del items[int(sys.argv[2]):]
            return run_threads(self, min(threads, len(items) // 10 or 1), queue, items, *rest)
        tests.run_threads = with_fewer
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
        project.redrive("record", "suite.py", f"test.{module}", ITEMS).stdout.splitlines()[-1]
    )
    print(f"{module}: {count - len(failed)} of {count} pass")
    assert count > 10
    assert failed == {}
