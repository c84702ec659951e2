"""The selected event in full."""

import re

from playwright.sync_api import expect

from support.browser import button, events_of, seq_of


def test_a_model_call_is_a_conversation_with_what_is_new_marked(shop, page, visit):
    first, second = (seq_of(shop, "support", "model", nth) for nth in (0, 1))
    model, body = events_of(shop, "support")[second]["model"], page.locator(".detail .body")
    visit("run=support", f"seq={second}")
    roles = ["system", "user", "assistantnew", "toolnew", "reply"]
    expect(page.locator(".message .role")).to_have_text(roles)
    expect(page.locator(".from-tool")).to_contain_text(re.compile("result of find_order.*Ada Quill", re.S))
    expect(page.locator(".reply .parts")).to_have_text(model["reply"]["text"])
    expect(body).to_contain_text(f"2 messages new since the call at event {first}")
    expect(page.locator(".usage")).to_contain_text("snapshot small-2026-01-01")
    expect(page.locator(".usage")).to_contain_text(f"{model['input_tokens']} tokens in")
    tabs = {"Tools": "Finds an order.", "Parameters": "temperature0.25", "Raw": "data: [DONE]"}
    for tab, text in tabs.items():
        page.locator(".detail").get_by_role("button", name=tab).click()
        expect(body).to_contain_text(text)
    button(page, "Source").click()
    expect(page.locator(".line.here")).to_contain_text("httpx.post(")


def test_a_call_is_set_against_its_own_conversation_among_many(shop, page, visit):
    visit("run=crowd", f"seq={seq_of(shop, 'crowd', 'model', -1)}")
    expect(page.locator(".is-new .parts")).to_have_text(["Hello.", "Bye."])
    expect(page.locator(".detail .body")).to_contain_text(f"at event {seq_of(shop, 'crowd', 'model')}.")


def test_at_a_chunk_the_text_still_to_come_is_set_apart(shop, page, visit):
    visit("run=parallel", f"seq={seq_of(shop, 'parallel', 'chunk', 1)}")
    expect(page.locator(".reply .come")).to_have_text("one two")
    expect(page.locator(".reply .to-come")).to_have_text("three")


def test_a_tool_call_has_its_values_exactly_and_its_line(shop, page, visit):
    visit("run=support", f"seq={seq_of(shop, 'support', 'find_order')}")
    expect(page.locator(".part", has_text="Output")).to_contain_text("serial12345678901234567890")
    expect(page.locator(".line.here")).to_have_text("order = find_order()")


def test_a_long_result_is_whole_and_searchable(shop, page, visit):
    seq = seq_of(shop, "long", "fetch")
    visit("run=long", f"seq={seq}")
    assert page.locator(".long > .value").text_content() == events_of(shop, "long")[seq + 1]["value"]
    page.get_by_label("Find in this event").fill("line 000499")
    expect(page.locator(".tally")).to_have_text("1 of 10")
    page.keyboard.press("Enter")
    expect(page.locator(".tally")).to_have_text("2 of 10")
    expect(page.locator(".block", has_text="Line 0004991")).to_be_in_viewport()
