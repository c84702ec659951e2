// The report of an eval. Each rerun links to its comparison with the golden run.

import { fill, h } from "./dom.js";
import { count, pill, toneOf } from "./format.js";
import { header } from "./header.js";
import { address } from "./route.js";
import { api } from "./source.js";

const ORDER = ["differs", "unanswered", "error", "flaky", "skipped", "same"];
const percent = (share) => `${Math.round(share * 100)}%`;
const rate = ({ passes, trials, interval }) => [`${passes} of ${trials} `, h("span.muted", `(${interval.map(percent).join(" to ")})`)];

function caseCard(level, { golden, verdict, why, rate: now, baseline, trials }) {
  const trial = (each, at) =>
    each.run
      ? h(`a.pill.${toneOf(each.verdict)}`, { href: address({ run: golden, with: each.run, level }), title: `Compare with run ${each.run}` }, `Rerun ${at + 1}: ${each.verdict}`)
      : pill(each.verdict, `Rerun ${at + 1}: ${each.verdict}`);
  return h(
    "section.panel.case",
    h(".bar", pill(verdict), h("a.run", { href: address({ run: golden }) }, golden), h("span", "passes ", rate(now)), baseline && h("span", "baseline ", rate(baseline)), h(".group", trials.map(trial))),
    why && h("pre", { tabindex: 0 }, why),
  );
}

export async function evalPage() {
  const { name, level, tokens, cases } = await api("eval");
  const byVerdict = ORDER.map((verdict) => [verdict, cases.filter((each) => each.verdict === verdict)]).filter(([, some]) => some.length);
  fill(
    document.body,
    header(name, h("h1", "Eval"), h("span.muted.path", h("bdi", name))),
    h(
      "main.sheet",
      h("p", `${count(cases.length, "golden run")} at the ${level} level. ${count(tokens, "token")} spent.`),
      h(".figures", byVerdict.map(([verdict, some]) => h(`.figure.${toneOf(verdict)}`, h("b", some.length), verdict))),
      byVerdict.map(([, some]) => some.map((each) => caseCard(level, each))),
    ),
  );
}
