from support.tutorials import follow


def test_the_page_does_what_it_says(project):
    printed = follow("production.md", project, section="Keeping runs")
    *_, listed, shipped, pruned, replayed, erased = printed
    assert "monday" in listed and "tuesday" not in listed
    assert "2 runs shipped" in shipped and "Removed 2 runs" in pruned
    assert replayed == "B-2077 is refunded\n"
    assert "archive/monday.redrive" in erased and "tuesday" not in erased
