"""loguru is not in the lock, so only the matrix runs this."""

import pytest

AGENT = """
    import random
    from loguru import logger

    logger.remove()
    logger.add("agent.log", rotation="100 B")
    for _ in range(3):
        logger.info("drew {}", number := random.SystemRandom().random())
        print(number)
"""


def test_its_sinks_are_no_part_of_the_run(project):
    pytest.importorskip("loguru")
    project.write("agent.py", AGENT)
    recorded = project.redrive("record", "agent.py")
    assert "saw no trouble" in recorded.stderr, recorded.stderr
    logged = "".join(file.read_text() for file in project.folder.glob("agent*.log"))
    assert [number in logged for number in recorded.stdout.split()] == [True] * 3
    assert [event for event in project.events() if event["kind"] == "call"] == []
    assert project.redrive("replay", "last").stdout == recorded.stdout
