// A run in plain words.

import { fill, h, icon, problem } from "./dom.js";
import { count, duration, moment, pill, toneOf } from "./format.js";
import { value } from "./value.js";

const ENDINGS = {
  ok: "It finished.",
  failed: "It ended with an error.",
  running: "It is still running.",
  incomplete: "It was cut off before it finished.",
  disconnected: "It was stopped, because whoever asked had left.",
  gap: "The record stops before the run does.",
  unanswered: "It stopped at a question that the recording cannot answer.",
};
const NOTES = {
  leak: "Something happened here that the record does not hold",
  inexact: "From here the exact order of events is not certain",
  memory: "A tool changed something that the record does not hold",
  unchecked: "The record holds too little of a value to check it",
  unlogged: "The record does not hold this",
  note: "A value is in the record only in part",
  deadlock: "The agent was stuck",
  left: "Whoever asked left before the answer was complete",
  amended: "A secret was taken out of the record",
  resume: "The run was interrupted, and taken up again here",
};
const STATUSES = {
  in_doubt: "It is not known whether this went through.",
  cancelled: "This was called off before it finished.",
  unfinished: "No answer came before the record ends.",
  attempted: "The agent asked for this, and it was not carried out.",
  running: "No answer has come yet.",
};
const LABELS = { recorded: "answered from the original run", faked: "simulated", edited: "answer set by hand" };

// [icon, hue, headline, the label of its input, the label of its output]
function telling({ verb, name, status, label, calls }) {
  const named = h("code", name);
  const isDone = status === "ok" && label === "live";
  return {
    asked: ["person", "good", "The agent was asked"],
    prompted: ["person", "plain", name === "system" ? "The model was given its instructions" : "The model was asked"],
    decided: ["model", "model", status === "error" ? "The model did not answer" : calls?.length ? "The model decided" : "The model answered"],
    saw: ["eye", "tool", ["It looked something up: ", named], "Asked", "Saw"],
    heard: ["person", "good", ["It waited for an answer: ", named], "Asked", "Heard"],
    did: ["bolt", "write", [isDone ? "It took an action: " : "It asked for an action: ", named], "With", "Result"],
    said: ["speech", "plain", "It said"],
    note: ["warning", ["resume", "left", "amended"].includes(name) ? "plain" : "bad", NOTES[name]],
    ended: ["flag", toneOf(status), ENDINGS[status]],
  }[verb];
}

function entry(run, each) {
  const [picture, hue, headline, inputLabel, outputLabel] = telling(each);
  const labelled = (label, shown) => shown && shown.text !== "" && h(".told", label && h("span.label", label), value(shown));
  const isCut = JSON.stringify(each).includes('"cut":true');
  const warning = each.error ?? STATUSES[each.status];
  return h(
    `li.entry.${each.verb}`,
    h(`span.badge.${each.error || each.status === "in_doubt" ? "bad" : hue}`, icon(picture)),
    h(
      ".card",
      h(
        ".head",
        h("h3", headline),
        each.who && h("span.pill.plain", each.who),
        Object.hasOwn(LABELS, each.label ?? "") && pill(each.label, LABELS[each.label]),
        h("a.when", { href: `#seq=${each.seq}`, title: `Event ${each.seq} in full` }, duration(run.micros[each.seq] ?? 0)),
      ),
      labelled(inputLabel, each.input),
      labelled(outputLabel, each.output),
      each.calls?.map(([name, given]) => h(".told", h("span.label", "Use"), h("div", h("code", name), given.text !== "" && value(given)))),
      warning && h(`.notice.${each.error || each.status === "in_doubt" ? "bad" : "plain"}`, h("span", warning)),
      isCut && h("a", { href: `#seq=${each.seq}` }, "This is shortened. See all of it."),
    ),
  );
}

function opening(run) {
  const calls = run.spans.filter((span) => !span.isStep && !span.shape.isAside);
  const having = (test) => calls.filter(test).length;
  const isWrite = (span) => span.shape.flags.includes("write");
  const figure = (hue, size, noun, plural) => h(`.figure.${size ? hue : "plain"}`, h("b", size), count(size, noun, plural).replace(/^\S+ /, ""));
  const doubts = having((span) => run.open[span.start] === "in_doubt");
  return [
    h("h2", "What this agent did"),
    h("p", `It started on ${moment(run.started)} and ran for ${duration(run.micros[run.last])}. ${ENDINGS[run.outcome] ?? ""}`),
    h(
      ".figures",
      figure("model", having((span) => span.shape.type === "model"), "question to a model", "questions to a model"),
      figure("tool", having((span) => !["model", "input"].includes(span.shape.type) && !isWrite(span)), "look-up"),
      figure("write", having(isWrite), "action"),
      doubts > 0 && figure("bad", doubts, "action with an unknown result", "actions with an unknown result"),
    ),
  ];
}

export function story(run, proofCard) {
  const [top, proof, entries, end] = [h("div"), h("div"), h("ol.entries"), h(".end")];
  let pages = [0];

  // A run that grows has its last page told again.
  async function tell(from) {
    try {
      const page = await run.source.ask("story", from);
      const items = page.entries.map((each) => Object.assign(entry(run, each), { page: from }));
      [...entries.children].filter((item) => item.page >= from).forEach((item) => item.remove());
      entries.append(...items);
      pages = [...pages.filter((each) => each < from), from];
      fill(end, page.next !== null && h("button", { type: "button", onclick: () => tell(page.next) }, "Go on"));
    } catch (error) {
      fill(end, problem(error));
    }
  }

  function update() {
    fill(top, opening(run));
    tell(pages.at(-1)).then(proofCard).then((card) => fill(proof, card), (error) => fill(proof, problem(error)));
  }

  run.on("grew", update);
  update();
  return h(`main.story.${run.redacted ? "is-redacted" : ""}`, h(".column", top, proof, entries, end));
}
