"""The runs of one conversation lead to each other."""

from playwright.sync_api import expect

from support.browser import viewer


def test_a_rerun_is_no_turn(project, page):
    project.write("agent.py", "print('hello')")
    for turn in ("first", "second"):
        project.redrive("record", "--id", turn, "--tag", "conversation=7", "agent.py")
    project.redrive("rerun", "first")
    with viewer(project, "first") as url:
        page.goto(url)
        expect(page.locator(".turns")).to_have_text("Turn 1 of 2")
        page.get_by_label("Next turn").click()
        expect(page.locator(".turns")).to_have_text("Turn 2 of 2")
        expect(page.get_by_label("Next turn")).to_have_count(0)
        page.goto("about:blank")
