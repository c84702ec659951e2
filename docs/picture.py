"""Makes race.png, the README's picture, from a new recording of the demo. Needs `chromium` on PATH."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.browser import button, chromium, seq_of, viewer
from support.commands import Project


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        project = Project(folder)
        project.redrive("demo", "--id", "demo")
        with viewer(project, "demo", "--allow-run") as url:
            page = browser.new_page(viewport={"width": 1240, "height": 715}, device_scale_factor=1.5)
            page.goto(f"{url}#seq={seq_of(project, 'demo', 'refund', 1)}")
            button(page, "State").click()
            page.wait_for_selector(".state .line.here")
            page.mouse.move(0, 0)
            page.screenshot(path=Path(__file__).with_name("race.png"))


if __name__ == "__main__":
    main()
