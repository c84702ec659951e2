// The list of a run's events, with its filters and its search.

import { choice, fill, h, icon, latest, problem, searchBox } from "./dom.js";
import { number, pill } from "./format.js";
import { list } from "./list.js";
import { bisect } from "./run.js";

const HARMLESS = ["write", "recorded", "faked", "edited", "running", "closed"];
const FILTERS = {
  Main: (run, seq) => !run.isMinor(seq),
  All: () => true,
  Models: (run, seq) => run.shape[seq].kind === "call" && run.shape[seq].type === "model",
  Writes: (run, seq) => run.shape[seq].flags.includes("write") && !run.isMinor(seq),
  Problems: (run, seq) =>
    run.shape[seq].kind !== "result" && !run.isMinor(seq) && run.flags(seq).some((flag) => !HARMLESS.includes(flag)),
};
const ICONS = { call: "out", result: "in", enter: "step", leave: "step", output: "speech", yield: "speech", start: "flag", end: "flag" };

// What a row says of an event.
export function eventCells(run, seq, who = run.taskOf(seq).home.label) {
  const [{ kind, type }, [name, gist], hue] = [run.shape[seq], run.words(seq), run.hue(seq)];
  return [
    h("span.seq", seq),
    h("span.task", { title: run.taskOf(seq).path }, who),
    h(`span.mark.${hue}.${run.shape[run.head(seq)].isAside ? "aside" : ""}`, icon(ICONS[kind] ?? ICONS[type] ?? (hue === "bad" ? "warning" : "dot"))),
    h("span.what", h(`b.${hue}`, name), run.badges(seq).map((flag) => pill(flag)), h("span.gist", gist)),
  ];
}

export function events(run) {
  const rows = list("Events", row, (at) => run.goto(shown[at]));
  const counts = Object.fromEntries(["Writes", "Problems"].map((name) => [name, h("span.count")]));
  const options = Object.keys(FILTERS).map((name) => [name, [name, counts[name]]]);
  const note = h(".note", { role: "status" });
  let [filter, found, shown] = ["Main", null, []];
  const nearest = () => bisect(shown.length, (at) => shown[at] > run.seq) - 1;
  const passing = (name, among = run.shape.map((_, seq) => seq)) => among.filter((seq) => FILTERS[name](run, seq));

  function row(at) {
    const seq = shown[at];
    const place = seq > run.seq ? "later" : seq < run.seq && at === nearest() ? "before" : "";
    return h(`.row.${place}`, { "aria-selected": String(seq === run.seq) }, eventCells(run, seq));
  }

  function update() {
    // What a search finds is shown even if it is a minor event.
    shown = found ? passing(filter === "Main" ? "All" : filter, found) : passing(filter);
    fill(note, !shown.length && "No such events.");
    rows.resize(shown.length);
    rows.reveal(nearest());
  }

  function recount() {
    for (const [name, badge] of Object.entries(counts)) {
      const { length } = passing(name);
      fill(badge, number(length)).className = `count ${length ? (name === "Writes" ? "write" : "bad") : ""}`;
    }
    update();
  }

  const search = latest(async (text) => {
    try {
      fill(note, text && "Searching…");
      found = text ? await run.source.search(text) : null;
      update();
    } catch (error) {
      fill(note, problem(error));
    }
  });

  function step(by) {
    const at = nearest();
    const next = shown[by < 0 && shown[at] !== run.seq ? at : at + by];
    if (next !== undefined) run.goto(next);
  }

  run.on("grew", recount);
  run.on("words", rows.refresh);
  run.on("moved", () => rows.reveal(nearest()));
  recount();
  requestAnimationFrame(() => rows.reveal(nearest()));
  const filters = choice(".tabs", "Events to list", options, filter, (name) => ((filter = name), update()));
  const box = searchBox("Search this run", search);
  return Object.assign(h("section.events.panel", h(".bar", filters, box), note, rows), { step, box });
}
