from support.tutorials import follow


def test_the_tutorial(project):
    assert "1 passed" in follow("explore.md", project, section="Tutorial")[-1]
