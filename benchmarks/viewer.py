"""How soon the viewer shows a large run, and how smoothly it scrubs. Needs `chromium` on PATH.

Each sample is a new tab. `ui RUN` reads its run before it prints its address, and "unread" is any other run.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from redrive.store.runs import Store
from support.browser import chromium, viewer
from support.commands import Project

SAMPLES = 3
AGENTS = {
    "16 events, the baseline": """
        import redrive

        @redrive.tool(effect="read")
        def look_up(item):
            return {"item": item, "stock": item % 17}

        for item in range(7):
            look_up(item)
        """,
    "100,000 events": """
        import trio, redrive

        @redrive.tool(effect="read")
        async def look_up(item):
            await trio.sleep(0)
            return {"item": item, "stock": item % 17}

        async def worker(number):
            for item in range(2500):
                await look_up(number * 2500 + item)

        async def main():
            async with trio.open_nursery() as nursery:
                for number in range(20):
                    nursery.start_soon(worker, number)

        trio.run(main)
        """,
    "5,000,000 characters": """
        import redrive

        @redrive.tool(effect="read")
        def fetch(lines):
            return "".join(f"Line {n:07}: {n * 7919:012} kettles are in stock.\\n" for n in range(lines))

        for lines in (1, 1, 1, 102_041, 1, 1, 1):
            fetch(lines)
        """,
}
# Milliseconds from the start of navigation until the event's value and the list's words have been drawn.
SHOWN = """() => new Promise((done) => {
    const has = (selector) => document.querySelector(selector)?.textContent;
    const look = () => requestAnimationFrame(
        has(".body .value") && has(".row[aria-selected=true] .gist") ? () => done(performance.now()) : look);
    look();
})"""
# Moves the scrubber at every frame, there and back, and gives the time that each frame took.
SCRUB = """async () => {
    const [slider, times] = [document.querySelector(".scrubber"), []];
    const frame = () => new Promise((done) => requestAnimationFrame(() => done(performance.now())));
    let before = await frame();
    for (let step = 0; step < 120; step++) {
        slider.value = slider.max * (1 - Math.abs(step / 60 - 1));
        slider.dispatchEvent(new Event("input"));
        times.push(-before + (before = await frame()));
    }
    return times;
}"""


def processor_ms(session, servers):
    """What the page's main thread and the server have used so far."""
    metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    stats = [Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2].split() for each in servers]
    ticks = sum(int(each[11]) + int(each[12]) for each in stats)
    return 1000 * metrics["TaskDuration"], 1000 * ticks / os.sysconf("SC_CLK_TCK")


def measure(browser, urls, servers=()):
    shown, shown_work, frames, frame_work = [], [], [], []
    for url in urls:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        _, before = processor_ms(session, servers)
        page.goto(url, wait_until="commit")
        shown.append(page.evaluate(SHOWN))
        shown_work.append(sum(processor_ms(session, servers)) - before)
        page.get_by_role("button", name="Event order").click()
        page.wait_for_selector(".facts b")
        before, _ = processor_ms(session, servers)
        frames += (times := page.evaluate(SCRUB))
        frame_work.append((processor_ms(session, servers)[0] - before) / len(times))
        page.close()
    figures = [*map(statistics.median, (shown, shown_work, frames)), statistics.quantiles(frames, n=20)[-1]]
    return " | ".join(f"{each:,.0f}" for each in (*figures, statistics.median(frame_work)))


def main():
    print("| run | from | shown | its processor time | a frame | 95th percentile | its processor time |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for number, (name, agent) in enumerate(AGENTS.items()):
            project = Project(Path(folder, str(number)))
            project.write("agent.py", agent)
            project.redrive("record", "agent.py", timeout=600)
            for file in ("run.redrive", "run.html"):
                project.redrive("export", "last", "-o", file, timeout=600)
            with Store(project.store).open("last") as log:
                calls = [event.seq for event in log.events() if event.kind == "call"]
            place = f"#seq={calls[len(calls) // 2]}"
            for sample in range(SAMPLES + 1):
                project.redrive("import", "run.redrive", "--id", f"copy-{sample}")
            servers = []
            with viewer(project, "copy-0", on_start=servers.append) as named:
                url = named.partition("&")[0]
                first = measure(browser, [named + place] * SAMPLES, servers)
                urls = [f"{url}&run=copy-{sample}{place}" for sample in range(1, SAMPLES + 1)]
                served = measure(browser, urls, servers)
            print(f"| {name} | `ui RUN` | {first} |\n| | `ui`, unread | {served} |", flush=True)
            file = project.folder / "run.html"
            exported = measure(browser, [file.as_uri() + place] * SAMPLES)
            print(f"| | a page of {file.stat().st_size / 1e6:.1f} MB | {exported} |", flush=True)
    print(f"Milliseconds, with a load average of {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
