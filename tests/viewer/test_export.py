"""The exported file, and recorded markup there and on the server."""

import pytest
from playwright.sync_api import expect

from support.browser import button, events_of, seq_of
from support.exports import redrive

MARKUP = "<img src=x onerror="


def exported(shop, folder, run, *options):
    redrive("export", run, "--store", shop.store, "-o", file := folder / "the rün.html", *options)
    return file


def test_the_file_works_offline(shop, browser, page, tmp_path):
    file, seq = exported(shop, tmp_path, "support"), seq_of(shop, "support", "model", 1)
    page.context.set_offline(True)
    page.goto(f"{file.as_uri()}#seq={seq}")
    expect(page.locator(".is-new")).to_contain_text(["find_order", "Ada Quill"])
    expect(page.locator(".line.here")).to_contain_text("httpx.post(")
    page.get_by_label("Search this run").fill("RECEIPT-1")
    expect(page.locator(".row .seq")).to_have_text([str(seq_of(shop, "support", "refund") + 1)])
    page.get_by_role("link", name="Story").click()
    expect(page.locator(".entry.did")).to_contain_text("receipt-1")
    expect(page.locator(".proof")).to_contain_text("whole and signed")
    assert browser.requests == [file.as_uri()]


def test_a_long_value_is_whole_in_the_file(shop, page, tmp_path):
    seq = seq_of(shop, "long", "fetch")
    page.goto(f"{exported(shop, tmp_path, 'long').as_uri()}#seq={seq}")
    assert page.locator(".long > .value").text_content() == events_of(shop, "long")[seq + 1]["value"]


def test_what_is_redacted_is_not_in_the_file(shop, page, tmp_path):
    assert "Ada Quill" in exported(shop, tmp_path, "support").read_text()
    file = exported(shop, tmp_path, "support", "--redact", "all")
    assert [
        text for text in ("Ada Quill", "kettle", "receipt-1", "Be kind") if text in file.read_text()
    ] == []
    page.goto(f"{file.as_uri()}#seq={seq_of(shop, 'support', 'refund')}")
    expect(page.locator(".title h2")).to_have_text("refund")
    expect(page.locator(".detail .body")).to_contain_text("withheld some of this event")
    page.get_by_role("link", name="Story").click()
    expect(page.locator(".proof")).to_contain_text("some things were withheld")


def assert_inert(browser, where):
    page = browser.page
    expect(page.locator(where).filter(has_text=MARKUP).first).to_be_visible()
    assert page.title().endswith("· redrive")
    assert page.locator("img, a[href^=javascript], body script:not([type])").count() == 0
    assert [url for url in browser.requests if url.endswith(("/x", "/picture"))] == []


@pytest.mark.parametrize("source", ["server", "file"])
def test_recorded_markup_stays_text(source, shop, url, browser, page, tmp_path):
    address = exported(shop, tmp_path, "hostile").as_uri() if source == "file" else f"{url}&run=hostile"
    page.goto(f"{address}#seq={seq_of(shop, 'hostile', 'model')}")
    for where in (".role", ".parts", ".title h2", ".usage", ".facts", ".row"):
        assert_inert(browser, where)
    for tab in ("Tools", "Source", "Raw"):
        page.locator(".detail").get_by_role("button", name=tab).click()
        assert_inert(browser, ".body")
    button(page, "Overview").click()
    for seq in (
        seq_of(shop, "hostile", "tool"),
        seq_of(shop, "hostile", "output"),
        seq_of(shop, "hostile", "end"),
    ):
        page.goto(f"{address}#seq={seq}")
        expect(page.locator(".readout b")).to_have_text(str(seq))
        assert_inert(browser, ".body[aria-busy=false]")
    page.get_by_role("link", name="Story").click()
    assert_inert(browser, ".entry.did")
    expect(page.locator(".entry.said")).to_contain_text("{script} {data}")


def test_markup_stays_text_among_runs(browser, visit):
    visit()
    assert_inert(browser, "td")
    visit("run=support&with=hostile")
    assert_inert(browser, ".verdict")
