"""Real Chromium, and a real `redrive ui` for it to visit."""

import contextlib
import functools
import json
import shutil
import signal

from playwright.sync_api import sync_playwright

from support.exports import redrive

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these it calls home as it starts.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@contextlib.contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS, *flags])


@contextlib.contextmanager
def viewer(project, *args, on_start=lambda process: None, **options):
    """Gives the address that it printed. Ctrl-C must end it, with nothing said."""
    with project.start("-P", "-m", "redrive", "ui", *args, **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            on_start(process)
            yield url
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "")
        finally:
            process.kill()


class Visitor:
    """One tab, which notes what goes wrong in it and what it asks for."""

    def __init__(self, browser):
        self.page = browser.new_page(permissions=["clipboard-read", "clipboard-write"], locale="en-GB")
        self.requests, self._faults = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self._faults.append(error.stack))
        self.page.on("console", self._note)
        self.leave()

    def _note(self, message):
        # The page tells of a request that the server refused.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self._faults.append(message.text)

    def leave(self):
        """Undoes a test's settings, and gives the faults since the last time."""
        # Or its page could go on asking, in the next test.
        self.page.goto("about:blank")
        self.page.set_viewport_size({"width": 1100, "height": 700})
        self.page.emulate_media(color_scheme="light")
        self.page.context.set_offline(False)
        faults, self._faults, self.requests = self._faults, [], []
        return faults


@functools.cache
def events_of(project, run):
    """Of a run that has ended. This spares the process that `Project.events` starts."""
    return list(map(json.loads, redrive("show", run, "--json", "--store", project.store).text.splitlines()))


def seq_of(project, run, name, nth=0):
    """The number of a call of this name or type, or of an event of this kind or type."""
    events = events_of(project, run)
    return [each["seq"] for each in events if name in map(each.get, ("kind", "name", "type"))][nth]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def selected(page):
    return page.locator(".row[aria-selected=true] .seq")
