"""A run's page: the lanes, the list of events and the scrubber."""

import re

from playwright.sync_api import expect

from support.browser import button, events_of, selected, seq_of

# In one go, since the lanes' names are replaced as they are drawn.
BOXES = """(lane) => [`.name[title*=${lane}]`, "canvas"].map(
    (each) => document.querySelector(each).getBoundingClientRect().toJSON())"""
# The address is due to follow a step just after a link has changed it, before the page is told.
STEP_THEN_LINK = """(link) => {
    const [real, due] = [setTimeout, []];
    setTimeout = (action) => due.push(action) && undefined;
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "j", bubbles: true }));
    setTimeout = real;
    location.hash = link;
    for (const action of due) action();
    return due.length;
}"""


def test_each_task_has_a_lane_and_a_bar_selects_its_call(shop, page, visit):
    visit("run=parallel", "seq=0")
    expect(page.locator(".name")).to_have_text([re.compile(name) for name in ("main", "writer", "waiter")])
    for lane, name in (("waiter", "wait"), ("writer", "model")):
        row, plot = page.evaluate(BOXES, lane)
        # The two calls overlap here.
        page.mouse.click(plot["x"] + plot["width"] / 2, row["y"] + row["height"] / 2)
        expect(selected(page)).to_have_text(str(seq_of(shop, "parallel", name)))


def test_the_keys_and_the_scrubber_move_the_cursor_and_the_address_follows(shop, page, visit):
    call, end = seq_of(shop, "support", "find_order"), seq_of(shop, "support", "end")
    visit("run=support", f"seq={call}")
    expect(page.locator(".title h2")).to_have_text("find_order")
    for key, seq in [("j", call + 1), ("r", call), ("End", end), ("Home", 0), ("Shift+ArrowRight", 1)]:
        page.keyboard.press(key)
        expect(page.locator(".readout b")).to_have_text(str(seq))
    page.keyboard.press("t")
    expect(button(page, "Event order")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("slider").fill(str(call))
    expect(selected(page)).to_have_text(str(call))
    expect(page).to_have_url(re.compile(f"#seq={call}$"))
    button(page, "Copy a link to this event").click()
    assert page.evaluate("navigator.clipboard.readText()") == page.url
    page.goto(page.url.replace(f"#seq={call}", "#seq=9999"))
    expect(page.get_by_role("alert")).to_contain_text("has no event 9999")


def test_a_link_that_is_followed_right_after_a_step_is_not_lost(shop, page, visit):
    visit("run=support", f"seq={seq_of(shop, 'support', 'find_order')}")
    expect(page.locator(".title h2")).to_have_text("find_order")
    assert page.evaluate(STEP_THEN_LINK, "view=story") > 0
    expect(page.locator(".entry.did")).to_contain_text("receipt-1")


def test_playing_shows_text_at_the_pace_it_arrived(shop, page, visit):
    visit("run=parallel", f"seq={seq_of(shop, 'parallel', 'model')}")
    expect(page.locator(".reply")).to_contain_text("one two three")
    # The page's frames are ours to give, so that a slow machine skips no word.
    seen = page.evaluate("""async () => {
        const [real, seen] = [requestAnimationFrame, {}];
        let waiting = [];
        window.requestAnimationFrame = (work) => waiting.push(work);
        document.querySelector("[aria-label=Play]").click();
        for (let time = 0; document.querySelector(".is-playing"); time += 10) {
            for (const work of waiting.splice(0)) work(time);
            await new Promise((done) => setTimeout(done));
            seen[document.querySelector(".flight:has(.model) .answer").textContent] ??= time;
        }
        window.requestAnimationFrame = real;
        return seen;
    }""")
    events = events_of(shop, "parallel")
    began = events[seq_of(shop, "parallel", "model")]["time"]
    came = [(event["time"] - began) * 1000 for event in events if event["kind"] == "chunk"]
    for text, time in zip(("one ", "one two "), came, strict=False):
        assert 0 <= seen[text] - time <= 10.01


def test_errors_cancellations_and_leaks_stand_out(page, visit):
    visit("run=trouble")
    expect(page.locator(".body .notice.bad")).to_have_text("RuntimeError: gave up")
    expect(page.locator(".line.here")).to_contain_text('raise RuntimeError("gave up")')
    page.get_by_role("button", name="Problems").click()
    expect(page.locator(".row .pill")).to_have_text(["error", "cancelled", "leak", "error"])
    page.locator(".row", has_text="leak").click()
    expect(page.locator(".detail .body")).to_contain_text("a replay cannot be exact")


def test_a_write_in_doubt_is_the_first_thing_shown(page, visit):
    visit("run=doubt")
    expect(page.locator(".title .first")).to_have_text(re.compile("pay.*write.*in doubt"))
    expect(page.locator(".body .notice.bad")).to_contain_text("may or may not have happened")


def test_a_search_lists_the_events_that_hold_the_text(shop, page, visit):
    visit("run=support")
    page.get_by_label("Search this run").fill("RECEIPT-1")
    expect(page.locator(".row .seq")).to_have_text([str(seq_of(shop, "support", "refund") + 1)])
    page.get_by_label("Search this run").fill("12345678901234567890")
    expect(page.locator(".row b")).to_have_text(["find_order", "small"])
    page.get_by_label("Search this run").fill("no such words")
    expect(page.locator(".events .note")).to_have_text("No such events.")


def test_output_is_joined_and_chores_are_listed_only_if_they_fail(page, visit):
    visit("run=crowd")
    expect(selected(page)).to_be_visible()
    page.keyboard.press("End")
    said = page.locator(".row", has_text="stdout")
    expect(said.locator(".gist")).to_have_text(["Six came. ↵ One left."])
    expect(page.locator(".row", has_text="checkpointer")).to_contain_text(["fails=true", "disk full"])
    expect(page.locator(".events .count")).to_have_text(["1", "1"])
    said.click()
    expect(page.locator(".part .value")).to_have_text("Six came. One left.")
    button(page, "All").click()
    expect(said.locator(".gist")).to_have_text(["Six came. ↵ One left.", "One left."])


def test_a_long_run_has_only_the_rows_on_the_screen(shop, page, visit):
    seq = seq_of(shop, "long", "find_order", 150)
    visit("run=long", f"seq={seq + 1}")
    expect(page.locator(".row[aria-selected=true]")).to_contain_text("Ada Quill")
    expect(selected(page)).to_be_in_viewport()
    assert page.locator(".row").count() < 40


def test_a_missing_run_is_named(page, visit):
    visit("run=nothing")
    expect(page.get_by_role("alert")).to_contain_text("nothing")


def test_it_follows_the_system_s_theme_and_fits_a_narrow_screen(page, visit):
    page.set_viewport_size({"width": 380, "height": 800})
    page.emulate_media(color_scheme="dark")
    views = {"": ".runs a", "run=support": ".reply", "run=support&with=forked": ".verdict"}
    for query, ready in views.items():
        visit(query)
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 380
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    button(page, "Light or dark").click()
    page.goto(page.url.partition("&")[0])
    expect(page.locator("html")).to_have_css("color-scheme", "light")
    page.evaluate("localStorage.clear()")
