from support.tutorials import follow


def test_the_tutorial(project):
    assert "1 passed" in follow("races.md", project)[-1]
