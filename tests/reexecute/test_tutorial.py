from support.tutorials import follow


def test_the_tutorial(project, model):
    *_, tested, reworded, regressed = follow("reexecution.md", project, model.env, section="Tutorial")
    assert "1 passed" in tested and "passes 3 of 3" in reworded
    assert regressed.startswith("differs") and "cents: 250 → 500" in regressed
