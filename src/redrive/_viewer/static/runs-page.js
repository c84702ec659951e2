// The list of runs, newest first, kept up to date.

import { choice, fill, h, latest, problem, searchBox } from "./dom.js";
import { baseName, count, duration, moment, number, pill } from "./format.js";
import { header, onKeys } from "./header.js";
import { address, query } from "./route.js";
import { api } from "./source.js";

const [PAGE, POLL] = [100, 1500];
const SHOWN = [["", "All"], ["failed", "Failed"], ["in_doubt", "In doubt"]];
const AGES = [["", "Any time"], [3600, "Last hour"], [86400, "Last day"], [604800, "Last week"]];
const COLUMNS = ["Run", "Outcome", "Agent", "Started", "Took", "Calls", "Tokens", "Tags"];

// `key=value` is a tag, `call:NAME` a call and `trace:ID` a trace. The rest is text to look for.
function filtersIn(text) {
  const [filters, rest] = [[], []];
  for (const [word, quoted] of text.matchAll(/(?:[^\s"]*"([^"]*)"|\S)+/g)) {
    const bare = word.replaceAll('"', "");
    const [, name, given] = bare.match(/^(call|trace):(.+)/s) ?? [];
    if (word === `"${quoted}"` || !(name || /^[^=]+=/.test(bare))) rest.push(bare);
    else filters.push(name ? [name, given] : ["tag", bare]);
  }
  return rest.length ? [...filters, ["text", rest.join(" ")]] : filters;
}

export const tagQuery = (key, text) => (/\s/.test(key + text) ? `${key}="${text}"` : `${key}=${text}`);

function row(run, picking) {
  const name = h("a.run", { href: address(picking ? { run: picking, with: run.id } : { run: run.id }) }, run.id);
  const outcome = h("td", pill(run.outcome), run.in_doubt > 0 && pill("in_doubt", `${run.in_doubt} in doubt`));
  if (run.error) return h("tr", h("td", name), outcome, h("td.muted", { colspan: 6 }, run.error));
  const tag = ([key, text]) => h("a.pill.plain", { href: address({ q: tagQuery(key, text), pick: picking }) }, `${key}=${text}`);
  return h(
    "tr",
    h("td", name, run.parent && h("a.kin", { href: address({ run: run.parent, with: run.id }), title: "Compare the two" }, `from ${run.parent}`)),
    outcome,
    h("td.wide", { title: run.agent }, baseName(run.agent)),
    h("td.muted", moment(run.started)),
    [duration(run.seconds * 1e6), number(run.calls), run.tokens ? number(run.tokens) : ""].map((text) => h("td.number.wide", text)),
    h("td.wide", Object.entries(run.tags).map(tag)),
  );
}

export function runsPage({ store, hasEval }) {
  const picking = query.get("pick");
  const chosen = { q: query.get("q") ?? "", only: query.get("only") ?? "", age: query.get("age") ?? "" };
  const [rows, end] = [h("tbody"), h(".end", { role: "status" })];
  let [limit, shown, timer] = [PAGE, "", 0];

  const load = latest(async () => {
    clearTimeout(timer);
    const began = performance.now();
    try {
      const { q, only, age } = chosen;
      const { runs, more, searched } = await api("runs", [...filtersIn(q), ["only", only], ["age", age || 0], ["limit", limit]]);
      // Rows that have not changed are left alone, and so is the keyboard's place among them.
      if (shown !== (shown = JSON.stringify([runs, searched]))) {
        const focused = rows.contains(document.activeElement) && document.activeElement.href;
        fill(rows, runs.filter((run) => run.id !== picking).map((run) => row(run, picking)));
        [...rows.querySelectorAll("a")].find((each) => each.href === focused)?.focus();
        const none = q || only || age ? "No run matches." : ["There are no runs yet. Try ", h("code", "redrive demo"), " or ", h("code", "redrive record agent.py"), "."];
        const further = h("button", { type: "button", onclick: () => ((limit *= 4), load()) }, searched ? "Search further back" : "Show more");
        fill(end, searched && `The newest ${count(searched, "run")} were searched. `, more ? further : runs.length ? count(runs.length, "run") : none);
      }
    } catch (error) {
      shown = "";
      fill(end, problem(error));
    }
    timer = setTimeout(() => requestAnimationFrame(load), POLL + 10 * (performance.now() - began));
  });

  const choose = (name) => (given) => {
    chosen[name] = given;
    [limit, shown] = [PAGE, ""];
    history.replaceState(null, "", address({ ...chosen, pick: picking }));
    load();
  };
  const box = searchBox("Search: any text, an id, key=value, call:NAME or trace:ID", choose("q"), chosen.q);
  const options = AGES.map(([value, text]) => h("option", { value, selected: String(value) === chosen.age }, text));
  const ages = h("select", { "aria-label": "Started", onchange: () => choose("age")(ages.value) }, options);
  const head = COLUMNS.map((name, at) => h(`th.${at > 3 && at < 7 ? "number" : ""}.${at === 2 || at > 3 ? "wide" : ""}`, name));
  const title = picking ? `Compare ${picking} with…` : "Runs";
  fill(
    document.body,
    header(title, h("h1", title), h("span.muted.path", h("bdi", store)), hasEval && h("nav.tabs", h("a", { href: address({ eval: 1 }) }, "Eval"))),
    h("main.sheet", h(".filters", box, choice(".segments", "Runs to list", SHOWN, chosen.only, choose("only")), ages), h(".panel", h("table.runs", h("thead", h("tr", head)), rows), end)),
  );
  const move = (by) => () => {
    const links = [...rows.querySelectorAll("a.run")];
    links[Math.max(links.indexOf(document.activeElement) + by, 0)]?.focus();
  };
  onKeys({ "/": () => box.focus(), j: move(1), ArrowDown: move(1), k: move(-1), ArrowUp: move(-1) });
  load();
}
