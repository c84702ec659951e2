// Two runs side by side, event against event.

import { detail } from "./detail.js";
import { choice, fill, h, icon, problem } from "./dom.js";
import { eventCells } from "./events.js";
import { number, pill } from "./format.js";
import { header, onKeys } from "./header.js";
import { lanes } from "./lanes.js";
import { list } from "./list.js";
import { address, query, remember, seqInFragment } from "./route.js";
import { Run } from "./run.js";
import { api, served } from "./source.js";
import { departures, swapBadges } from "./swaps.js";

const LEVELS = [["exact", "Every event"], ["decision", "Decisions"], ["outcome", "Outcome"]];
const SIGNS = { changed: ["warn", "differs"], moved: ["info", "moved"], only: ["warn", "only"] };

function verdict({ difference, prompt, unchecked }, runs, level, who, reveal) {
  if (unchecked.length) return h(".notice.warn", icon("warning"), h("span", `They can be compared only in part. ${unchecked.join(" ")}`));
  if (!difference) return h(".notice.good", icon("check"), h("b", `They are the same at the ${level} level.`));
  const tone = (line) => ({ "+": "added", "-": "removed" })[line[0]] ?? "";
  const lines = difference.details.length ? difference.details : prompt;
  const place = (run, seq) => (seq === null ? `${run.id}: ` : `${run.id}, event ${seq}, in ${who(run, Math.min(seq, run.last))}: `);
  const side = (run, { seq, lines: said }) => h("div", h("span.muted", place(run, seq)), said.join("; ").slice(0, 300) || "nothing");
  const caption = lines === prompt && h(".muted", "The first prompt that differs:");
  return h(
    ".notice.warn.verdict",
    icon("warning"),
    h("div", h("button.link", { type: "button", onclick: reveal }, difference.what), h(".halves", side(runs[0], difference.a), side(runs[1], difference.b)), lines.length > 0 && h(".changes", caption, lines.map((line) => h(`.${tone(line)}`, line)))),
  );
}

export async function comparePage() {
  const refs = [query.get("run"), query.get("with")];
  const runs = await Promise.all(refs.map((ref) => Run.open(served(ref))));
  const linkTo = (side) => (seq) => address({ run: refs[side] }, { seq });
  const [told, tally] = [h("div"), h("span.muted")];
  const table = list("The events of both runs", row, pick);
  let [rows, swaps, names, first, selected, isPicking] = [[], [], [{}, {}], -1, -1, false];
  // Beside its recording, a finding's tasks go by the names in its report.
  const who = (run, seq) => names[runs.indexOf(run)][seq] ?? run.taskOf(seq).home.label;

  function row(at) {
    const [a, b, status] = rows[at];
    const half = (side, seq) => (seq === null ? h(".half.absent") : h(".half", eventCells(runs[side], seq, who(runs[side], seq)), swapBadges(swaps, side, seq)));
    const [tone, word] = at === first ? ["bad", "first"] : (SIGNS[status] ?? []);
    const sign = h("span.sign", word && h(`span.pill.${tone}`, word));
    return h(`.row.is-${status}.${at === first ? "is-first" : ""}`, { "aria-selected": String(at === selected) }, half(0, a), sign, half(1, b));
  }

  function pick(at) {
    if (!rows[at]) return;
    [selected, isPicking] = [at, true];
    runs.forEach((run, side) => {
      const seq = rows[at][side] ?? rows[at][3];
      run.goto(seq ?? rows.findLast((each, other) => other < at && each[side] !== null)?.[side] ?? 0);
      panels[side].classList.toggle("absent", seq === null);
    });
    isPicking = false;
    table.reveal(at);
    remember({ seq: rows[at][0] });
  }

  function nextDifference(by) {
    let at = selected + by;
    while (rows[at]?.[2] === "same") at += by;
    pick(at);
  }

  async function load(level, seq = null) {
    try {
      const found = await api("comparison", { run: refs[0], with: refs[1], level });
      ({ rows, swaps, names, first } = found);
      history.replaceState(null, "", address({ run: refs[0], with: refs[1], level }));
      fill(told, verdict(found, runs, level, who, () => pick(first)), departures(swaps, runs, who, (side, at) => pick(rows.findIndex((each) => each[side] === at))));
      fill(tally, `Rows that differ: ${number(rows.filter((each) => each[2] !== "same").length)} of ${number(rows.length)}`);
      table.resize(rows.length);
      const named = seq === null ? -1 : rows.findIndex((each) => each[0] === seq);
      pick(named >= 0 ? named : Math.max(first, 0));
    } catch (error) {
      fill(told, problem(error));
    }
  }

  const panels = runs.map((run, side) => detail(run, { linkTo: linkTo(side) }));
  const charts = runs.map((run, side) => {
    run.axis = "order";
    run.on("words", table.refresh);
    run.on("moved", () => {
      panels[side].classList.remove("absent");
      if (!isPicking) pick(rows.findIndex((each) => each[side] === run.seq));
    });
    return h("section.panel", h(".bar", h("a", { href: linkTo(side)(null) }, h("b", run.id)), pill(run.outcome)), lanes(run));
  });
  const level = LEVELS.find(([name]) => name === query.get("level"))?.[0] ?? "exact";
  const buttons = [["Previous difference", -1], ["Next difference", 1]].map(([text, by]) => h("button", { type: "button", onclick: () => nextDifference(by) }, text));
  const title = `${runs[0].id} and ${runs[1].id}`;
  fill(
    document.body,
    header(title, h("h1", title), choice(".segments", "What must be the same", LEVELS, level, load)),
    h("main.compare", told, h(".halves", charts), h("section.panel.aligned", h(".bar", tally, h(".group", buttons)), table), h(".halves", panels)),
  );
  const step = (by) => () => pick(selected + by);
  onKeys({ j: step(1), ArrowDown: step(1), k: step(-1), ArrowUp: step(-1), n: () => nextDifference(1), p: () => nextDifference(-1) });
  await load(level, seqInFragment());
}
