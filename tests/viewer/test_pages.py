"""The list of runs, the story, two runs side by side, and an eval."""

import re

from playwright.sync_api import expect

from support.browser import button, selected, seq_of, viewer
from support.exports import redrive


def test_runs_are_searched_and_filtered(page, visit):
    visit()
    runs = page.locator("a.run")
    button(page, "In doubt").click()
    expect(runs).to_have_text(["doubt"])
    button(page, "Failed").click()
    expect(runs).to_have_text(["trouble", "hostile"])
    button(page, "All").click()
    searches = {"call:wait customer=17": [], "call:pay": ["doubt"], "Closed for Ada": ["support"]}
    for text, found in searches.items():
        page.get_by_role("searchbox").fill(text)
        expect(runs).to_have_text(found)
    page.get_by_role("searchbox").press("Escape")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("support")


def test_a_live_run_appears_and_grows(shop, page, visit):
    visit("q=agents.live")
    expect(page.locator(".end")).to_have_text("No run matches.")
    with shop.start("-c", "import agents, redrive; redrive.record(agents.live, id='live')"):
        try:
            expect(page.locator("tbody .pill")).to_have_text("running")
            page.locator("a.run").click()
            expect(page.locator(".row", has_text="wait_for")).to_contain_text("running")
        finally:
            shop.write("go.txt", "")
    expect(page.locator(".row", has_text="it came")).to_be_visible()
    expect(page.locator(".top .pill").first).to_have_text("ok")


def test_a_page_that_follows_a_run_drops_a_secret_when_the_log_does(shop, page, visit):
    visit("q=agents.signs_in_late")
    token = page.locator(".row", has_text=re.compile("late[0-9a-f]{24}"))
    with shop.start("-c", "import agents, redrive; redrive.record(agents.signs_in_late, id='late')"):
        try:
            expect(page.locator("tbody .pill")).to_have_text("running")
            page.locator("a.run").click()
            expect(token).to_be_visible()
        finally:
            shop.write("sign.txt", "")
    expect(page.locator(".row", has_text="a secret was taken out of event")).to_be_visible()
    expect(page.locator(".row", has_text="__secret_api_key__").first).to_be_visible()
    expect(token).to_have_count(0)
    redrive("rm", "late", "--store", shop.store)


def test_the_story_tells_what_was_asked_seen_decided_and_done(shop, page, visit):
    visit("run=support", "view=story")
    expect(page.locator(".entry h3")).to_have_text(
        [
            "The agent was asked",
            "The model was given its instructions",
            "The model was asked",
            "The model decided",
            "It looked something up: find_order",
            "The model answered",
            "It took an action: refund",
            "It said",
            "It finished.",
        ]
    )
    expect(page.locator(".entry.asked")).to_contain_text("My kettle never came.")
    expect(page.locator(".entry.did")).to_contain_text(re.compile("cents4200.*receipt-1"))
    expect(page.locator(".proof.good")).to_contain_text("This record verifies")
    page.locator(".entry.did .when").click()
    expect(selected(page)).to_have_text(str(seq_of(shop, "support", "refund")))


def test_a_served_run_shows_its_stream_its_input_and_the_client_leaving(shop, page, visit):
    visit("run=served", f"seq={seq_of(shop, 'served', 'a lock')}")
    expect(page.locator(".detail .body")).to_contain_text("shares with other runs")
    expect(page.locator(".top .pill.warn").first).to_have_text("disconnected")
    expect(page.locator(".row", has_text="yield").locator(".gist")).to_have_text(
        ["one two three", '{"approved": true}']
    )
    page.get_by_role("link", name="Story").click()
    expect(page.locator(".entry.heard")).to_contain_text(re.compile("an answer: approval.*Heardyes"))
    expect(page.locator(".entry.saw")).to_contain_text(["called off before it finished"])
    expect(page.locator(".entry.ended")).to_contain_text("whoever asked had left")
    expect(page.locator(".entry .bad")).to_have_count(0)


def test_a_fork_says_what_was_edited_and_is_aligned_with_its_parent(shop, page, visit):
    visit("run=forked", "view=story")
    expect(page.locator(".entry.saw")).to_contain_text("answer set by hand")
    # It lacks the signature that --key asks for.
    expect(page.locator(".proof.bad")).to_contain_text("This record does not verify")
    page.get_by_role("link", name="compare", exact=True).click()
    result = str(seq_of(shop, "support", "find_order") + 1)
    expect(page.locator(".row.is-first .seq")).to_have_text([result, result])
    expect(page.locator(".detail .body")).to_contain_text(["Ada Quill", "Bo"])
    expect(page.locator(".row.is-only").first).to_contain_text("refund")
    button(page, "Decisions").click()
    expect(page.locator(".row.is-first")).to_contain_text("refund")
    visit("run=support&with=support")
    expect(page.locator(".notice.good")).to_contain_text("They are the same")


def test_an_eval_links_each_rerun_to_its_comparison(shop, page):
    golden = shop.folder / "golden"
    golden.mkdir()
    redrive("export", "forked", "--store", shop.store, "-o", golden / "small order.redrive")
    report = shop.redrive("eval", "golden", "--json", "--trust", "--level=exact", env=shop.env, expect=1)
    shop.write("report.json", report.stdout)
    with viewer(shop, "--eval", "report.json") as url:
        page.goto(url)
        expect(page.locator(".case")).to_contain_text("small order.redrive")
        page.get_by_role("link", name="Rerun 1: differs").click()
        expect(page.locator(".row.is-first")).to_be_visible()
        expect(page.locator("h1")).to_contain_text("forked and")
