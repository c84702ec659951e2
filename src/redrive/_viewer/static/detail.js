// The panel for the selected event.

import { tabsOf } from "./detail-tabs.js";
import { choice, copyButton, fill, h, latest, problem } from "./dom.js";
import { finder } from "./find.js";
import { duration, pill } from "./format.js";

// Nobody reads an event a frame, so a scrub leaves its frames to the cursor and the list.
const PAUSE = 80;

// `moreTabs(detail)` gives further tabs, and `linkTo(seq)` an event's address.
export function detail(run, { moreTabs = () => [], linkTo }) {
  const [title, tabBar, body] = [h("header.title"), h("div"), h(".body", { tabindex: 0, "aria-label": "The event" })];
  const find = finder(body);
  let [shown, tabs, wanted] = [null, [], "Overview"];

  function showTitle() {
    const [seq, head] = [run.seq, run.head(run.seq)];
    const [{ kind, type }, span] = [run.shape[head], run.spanOf[seq]];
    const jump = (text, to) => h("button.link", { type: "button", "aria-current": to === seq && "true", onclick: () => run.goto(to) }, `${text} ${to}`);
    const ends = span ? [jump(span.isStep ? "enter" : "call", span.start), span.end !== null && jump(span.isStep ? "leave" : "result", span.end)] : [];
    const isBetween = !span || (seq !== span.start && seq !== span.end);
    const name = span?.isStep ? span.shape.name : run.words(head)[0];
    fill(
      title,
      h(
        ".first",
        h(`span.pill.${run.hue(seq)}`, span?.isStep ? "step" : kind === "call" ? type : kind === "mark" ? "mark" : "event"),
        h("h2", name),
        run.flags(head).map((flag) => pill(flag)),
        copyButton("link", "Copy a link to this event", () => new URL(linkTo(seq), location.href).href),
      ),
      h(
        ".second",
        isBetween && h("b", `${span ? "chunk" : "event"} ${seq}`),
        ends,
        h("span", `at ${duration(run.micros[seq])}`),
        span?.end != null && h("span", `took ${duration(run.micros[span.end] - run.micros[span.start])}`),
        h("span.path", { title: run.taskOf(seq).path }, h("bdi", run.taskOf(seq).path)),
      ),
    );
  }

  const follow = () => body.querySelectorAll(".reply, .state").forEach((each) => each.moveTo(run.seq));
  const current = () => tabs.find(([name]) => name === wanted) ?? tabs[0];

  function bringUp(selector, margin) {
    const top = (body.querySelector(selector) ?? body).getBoundingClientRect().top - body.getBoundingClientRect().top;
    if (top < 0 || top > body.clientHeight - 80) body.scrollTop += top - margin;
  }

  function showTab() {
    fill(body, current()[2]());
    follow();
    body.scrollTop = 0;
    if (current()[0] === "Source") bringUp(".here", body.clientHeight / 2);
    else bringUp(run.seq === run.head(run.seq) ? ".is-new" : ".reply", body.clientHeight / 3);
    find.again(true);
  }

  const load = latest(async () => {
    try {
      const head = run.head(run.seq);
      const [found, sources] = await Promise.all([run.detail(head), run.about("sources")]);
      if (head !== run.head(run.seq)) return;
      // A run that grows must not take the reader's place away, unless this event has changed.
      const key = `${head} ${found.status} ${found.chunks?.length} ${found.http?.sizes.length} ${found.passage}`;
      body.ariaBusy = false;
      if (key === shown) {
        follow();
        return run.seq !== head && bringUp(".reply", body.clientHeight / 3);
      }
      shown = key;
      tabs = [...tabsOf(run, found, sources), ...moreTabs(found)];
      const options = tabs.map(([name, size]) => [name, [name, size && h("span.count", size)]]);
      const hadFocus = tabBar.contains(document.activeElement);
      fill(tabBar, choice(".tabs", "Parts of the event", options, current()[0], (name) => ((wanted = name), showTab())));
      if (hadFocus) tabBar.querySelector("[aria-pressed=true]").focus();
      showTab();
    } catch (error) {
      [shown, body.ariaBusy] = [null, false];
      fill(body, problem(error));
    }
  }, PAUSE);

  function update() {
    if (run.now !== null) return;
    showTitle();
    body.ariaBusy = true;
    load();
  }

  run.on("moved grew", update);
  run.on("words", () => run.now === null && showTitle());
  update();
  return Object.assign(h(`section.detail.panel.${run.redacted ? "is-redacted" : ""}`, title, h(".bar", tabBar, find), body), { box: find.box });
}
