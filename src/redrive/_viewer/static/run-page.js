// The page of one run.

import { detail } from "./detail.js";
import { fill, h, icon, latest, problem } from "./dom.js";
import { events } from "./events.js";
import { fork } from "./fork.js";
import { baseName, count, duration, moment, pill } from "./format.js";
import { header, onKeys } from "./header.js";
import { lanes } from "./lanes.js";
import { playing } from "./playing.js";
import { proofCard, proofPill } from "./proof.js";
import { address, fragment, remember, seqInFragment } from "./route.js";
import { Run } from "./run.js";
import { tagQuery } from "./runs-page.js";
import { api, isExported } from "./source.js";
import { state } from "./state.js";
import { story } from "./story.js";
import { transport } from "./transport.js";

const POLL = 700;
const link = (selector, fields, ...content) => h(`${isExported ? "span" : "a"}${selector}`, { href: !isExported && address(fields) }, content);

function runTabs(run, allowRun) {
  if (isExported) return () => [];
  const refusal = () => h("p.muted", "This runs the agent's code, so it is off. To turn it on: ", h("code", "redrive ui --allow-run"));
  const stacks = state(run);
  return ({ seq }) => [
    ["State", null, allowRun ? () => stacks : refusal],
    ...(run.shape[seq].kind === "call" ? [["Fork", null, allowRun ? () => fork(run, seq) : refusal]] : []),
  ];
}

function timeline(run, allowRun) {
  const [chart, list] = [lanes(run), events(run)];
  const controls = transport(run, { step: list.step, zoom: chart.zoom, fit: chart.fit });
  const panel = detail(run, { moreTabs: runTabs(run, allowRun), linkTo: (seq) => `#seq=${seq}` });
  const element = h("main.timeline", h("section.panel.chart", controls, chart), list, panel, playing(run));
  run.on("playing", () => element.classList.toggle("is-playing", run.now !== null));
  const step = (by) => (event) => (event.shiftKey ? run.goto(run.seq + by) : list.step(by));
  const otherEnd = (span) => span?.end != null && run.goto(run.seq === span.start ? span.end : span.start);
  const keys = {
    ...{ ArrowLeft: step(-1), ArrowUp: step(-1), k: step(-1), ArrowRight: step(1), ArrowDown: step(1), j: step(1) },
    ...{ Home: () => run.goto(0), End: () => run.goto(run.last), r: () => otherEnd(run.spanOf[run.seq]) },
    ...{ "+": () => chart.zoom(2), "=": () => chart.zoom(2), "-": () => chart.zoom(0.5), 0: chart.fit },
    ...{ " ": controls.toggle, t: controls.swapAxis, "/": () => list.box.focus(), f: () => panel.box.focus() },
  };
  onKeys(Object.fromEntries(Object.entries(keys).map(([key, action]) => [key, (event) => !element.hidden && action(event)])));
  return element;
}

async function conversation(run, name) {
  const tagged = await api("runs", { tag: `conversation=${name}`, limit: 1000 });
  // A fork, a rerun or a finding has its parent's tags, but is no further turn.
  const runs = tagged.runs.filter((each) => !each.parent);
  const at = runs.findIndex((each) => each.id === run.id);
  const turn = (other, label, picture) =>
    other && h("a", { href: address({ run: other.id }), title: label, "aria-label": label }, icon(picture));
  const [before, after] = [turn(runs[at + 1], "Previous turn", "in"), turn(runs[at - 1], "Next turn", "out")];
  return at >= 0 && runs.length > 1 && h("span.turns", before, `Turn ${runs.length - at} of ${runs.length}`, after);
}

async function factsOf(run) {
  const summary = await run.about("summary");
  const { parent, forked_at: at, tags } = summary;
  const kin = summary.finding !== null ? "another order of" : at ? `forked at event ${at} from` : "rerun of";
  return [
    h("b", { title: summary.agent }, baseName(summary.agent)),
    [moment(run.started), duration(run.micros[run.last]), count(summary.calls, "call")].map((text) => h("span", text)),
    summary.tokens > 0 && h("span", count(summary.tokens, "token")),
    parent && h("span", `${kin} `, link("", { run: parent }, parent), !isExported && [" (", link("", { run: parent, with: run.source.ref }, "compare"), ")"]),
    Object.entries(tags).map(([key, text]) => link(".pill.plain", { q: tagQuery(key, text) }, `${key}=${text}`)),
    summary.caller_trace && h("span", "trace ", link("", { q: `trace:${summary.trace}` }, summary.trace)),
    !isExported && "conversation" in tags && (await conversation(run, tags.conversation)),
    summary.finding && h(".notice.bad", icon("warning"), h("span", `Found by exploring: ${summary.finding}`)),
    summary.gap && h(".notice.bad", icon("warning"), h("span", `Logging stopped early: ${summary.gap}`)),
  ];
}

// With no event named, the one that most wants looking at.
function firstLook(run) {
  const doubt = Object.keys(run.open).find((seq) => run.open[seq] === "in_doubt");
  if (doubt) return Number(doubt);
  return run.outcome === "ok" ? (run.spans.find((span) => !span.isStep && !span.shape.isAside)?.start ?? 0) : run.last;
}

export async function runPage(source, allowRun) {
  const run = await Run.open(source);
  run.seq = Math.min(seqInFragment() ?? firstLook(run), run.last);
  const [outcome, proof, facts, trouble] = [h("span"), h("span"), h(".facts"), h(".trouble")];
  const tabs = { timeline: h("a", "Timeline"), story: h("a", { href: "#view=story" }, "Story") };
  const nav = h("nav.tabs", Object.values(tabs), !isExported && link("", { pick: source.ref }, "Compare"));
  document.body.append(header(run.id, h("h1", run.id), outcome, proof, nav), facts, trouble);
  const builders = { timeline: () => timeline(run, allowRun), story: () => story(run, () => run.about("proof").then(proofCard)) };
  const views = {};

  function navigate() {
    const [name, seq] = [fragment().get("view") === "story" ? "story" : "timeline", seqInFragment()];
    views[name] ??= document.body.appendChild(builders[name]());
    for (const [other, view] of Object.entries(views)) view.hidden = other !== name;
    for (const [other, tab] of Object.entries(tabs)) tab.ariaCurrent = other === name ? "page" : null;
    if (run.now !== null || (seq ?? run.seq) !== run.seq) run.goto(seq ?? run.seq);
    fill(trouble, seq > run.last && problem(`This run has no event ${seq}: its last is ${run.last}.`));
  }

  const describe = latest(async () => {
    fill(outcome, pill(run.outcome));
    const fail = (error) => fill(facts, problem(error));
    if (run.outcome !== "running") run.about("proof").then((found) => fill(proof, proofPill(found)), fail);
    await factsOf(run).then((found) => fill(facts, found), fail);
  });

  async function poll() {
    const [wasAtEnd, began] = [run.seq === run.last && run.now === null, performance.now()];
    const before = run.seq;
    const known = run.shape.length;
    await run.grow().then(() => fill(trouble), (error) => fill(trouble, problem(error)));
    // Whatever the page has of earlier events may hold the secret.
    if (run.shape.slice(known).some((shape) => shape.kind === "mark" && shape.type === "amended")) return location.reload();
    if (wasAtEnd && run.seq === before && run.last > before) run.goto(run.last);
    if (run.outcome === "running") setTimeout(poll, POLL + 3 * (performance.now() - began));
  }

  const linkBack = () => (tabs.timeline.href = `#seq=${run.seq}`);
  run.on("moved", () => (linkBack(), views.story?.hidden === false || remember({ seq: run.seq })));
  run.on("grew", describe);
  addEventListener("hashchange", navigate);
  linkBack();
  navigate();
  fill(outcome, pill(run.outcome));
  // These read the whole log again, so they wait until the event and the list have been drawn.
  Promise.allSettled([run.detail(run.seq), run.lines.settled()]).then(() => setTimeout(describe, 100));
  if (run.outcome === "running" && !isExported) setTimeout(poll, POLL);
}
