"""Who may ask the server, and what it will do for them."""

import importlib.util
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from support.browser import button, seq_of, viewer
from support.exports import redrive


def ask(url, path, *, method="GET", headers=None, json=None, **query):
    address = httpx.URL(url)
    target = address.copy_with(path=path, params={**address.params, **query})
    return httpx.request(method, target, headers=headers, json=json, trust_env=False, verify=False)


def trace_of_import(shop):
    """A file that is gone until the agent's module is next imported."""
    compiled = Path(importlib.util.cache_from_source(shop.folder / "agents.py"))
    compiled.unlink(missing_ok=True)
    return compiled


@pytest.mark.parametrize("path", ["/", "/api/runs", "/api/run/outline"])
def test_only_its_own_page_with_the_token_is_answered(path, url):
    assert url.startswith("http://127.0.0.1:")
    assert ask(url, path, run="support", headers={"host": "localhost:9"}).status_code == 200
    refusals = [
        ("token", ask(url, path, run="support", token="")),
        ("token", ask(url, path, run="support", token="wröng")),
        ("only to 127.0.0.1", ask(url, path, run="support", headers={"host": "127.0.0.1.example"})),
        ("own page", ask(url, path, run="support", headers={"origin": "http://127.0.0.1:1"})),
        ("own page", ask(url, path, run="support", headers={"origin": "null"})),
    ]
    for why, response in refusals:
        assert (response.status_code, why in response.text) == (403, True)


def test_the_content_policy_allows_only_the_page_itself(url, browser, page, visit, server):
    policy = ask(url, "/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    visit("run=support")
    expect(page.locator(".reply")).to_be_visible()
    assert {httpx.URL(each).netloc for each in browser.requests} == {httpx.URL(url).netloc}
    assert page.evaluate("(url) => fetch(url, {mode: 'no-cors'}).then(() => 0, () => 1)", server.url)
    assert page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch { return true } }")
    assert server.requests == [] and browser.leave() != []


def test_bad_questions_get_plain_answers(shop, url, tmp_path):
    redrive("export", "support", "--store", shop.store, "-o", bundle := tmp_path / "other.redrive")
    answers = {
        "To see a bundle": ask(url, "/api/run/outline", run=str(bundle)),
        "must be a whole number": ask(url, "/api/run/event", run="support", number="-1"),
        "has no event 9999": ask(url, "/api/run/event", run="support", number="9999"),
        "level": ask(url, "/api/comparison", run="support", level="odd", **{"with": "support"}),
        "No report was named": ask(url, "/api/eval"),
    }
    for why, response in answers.items():
        assert (response.status_code, why in response.text) == (400, True), response.text


def test_bad_options_are_refused_in_a_line(shop, url):
    shop.write("notes.json", "[]")
    refusals = {
        "add --allow-run": ["--trust"],
        "is no report of an eval": ["--eval", shop.folder / "notes.json"],
        "Choose another with --port": ["--port", httpx.URL(url).port],
        "nothing": ["nothing"],
    }
    for why, args in refusals.items():
        assert why in redrive("ui", "--store", shop.store, *args, expect=2).text


def test_without_allow_run_no_agent_code_runs(shop, url, page, visit):
    seq, trace = seq_of(shop, "support", "find_order"), trace_of_import(shop)
    visit("run=support", f"seq={seq}")
    for tab in ("State", "Fork"):
        button(page, tab).click()
        expect(page.locator(".detail .body")).to_contain_text("redrive ui --allow-run")
    body = {"seq": seq, "task": None, "level": None, "value": "1", "live": False}
    for path in ("/api/state", "/api/fork"):
        assert ask(url, path, method="POST", json=body, run="support").status_code == 403
    assert not trace.exists()


def test_allow_run_shows_the_state_and_forks_without_a_write(shop, page):
    seq, trace = seq_of(shop, "support", "find_order"), trace_of_import(shop)
    with viewer(shop, "support", "--allow-run", env=shop.env) as url:
        page.goto(f"{url}#seq={seq_of(shop, 'support', 'refund')}")
        button(page, "State").click()
        variables = page.locator(".part", has_text="Variables")
        expect(variables).to_contain_text("'customer': 'Ada Quill'")
        expect(page.locator(".state .line.here")).to_contain_text('refund(order["cents"])')
        page.goto(f"{url}#seq={seq}")
        expect(page.locator(".state .line.here")).to_contain_text("order = find_order()")
        expect(variables).not_to_contain_text("Ada Quill")
        assert trace.exists()

        button(page, "Fork").click()
        editor = page.get_by_label("The result, as JSON")
        expect(editor).to_be_enabled()
        edited = editor.input_value().replace("Ada Quill", "Cy Reed")
        editor.fill("{oops")
        button(page, "Fork with this result").click()
        expect(page.get_by_role("alert")).to_contain_text("not JSON")
        editor.fill(edited)
        button(page, "Fork with this result").click()
        page.get_by_role("link", name="Open the fork").click()
        expect(page.locator(".row", has_text="Closed for")).to_contain_text("Cy Reed")
    assert (shop.folder / "ledger.txt").read_text() == "4200\n"
