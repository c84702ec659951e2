"""Real Chromium, and a real `redrive ui` for it to visit."""

import contextlib
import shutil
import signal

from playwright.sync_api import sync_playwright

from redrive.store.runs import Store

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these it calls home as it starts.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextlib.contextmanager
def viewer(project, *args, **options):
    """Gives the address that it printed. Ctrl-C must end it, with nothing said."""
    with project.start("-P", "-m", "redrive", "ui", *args, **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "")
        finally:
            process.kill()


class Visitor:
    """One tab, which notes what goes wrong in it and what it asks for."""

    SIZE = (1300, 800)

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
        """Makes the tab as new, and gives the faults since the last time."""
        self.page.goto("about:blank")
        self.page.set_viewport_size(dict(zip(("width", "height"), self.SIZE, strict=True)))
        self.page.emulate_media(color_scheme="light")
        self.page.context.set_offline(False)
        faults, self._faults, self.requests = self._faults, [], []
        return faults


def seq_of(project, run, name, nth=0):
    """The number of a call of this name or type, or of an event of this kind or type."""
    with Store(project.store).open(run) as log:
        events = list(log.events())
    return [each.seq for each in events if name in (each.kind, *map(each.data.get, ("name", "type")))][nth]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def selected(page):
    return page.locator(".row[aria-selected=true] .seq")
