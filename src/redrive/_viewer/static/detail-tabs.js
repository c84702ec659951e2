// What each tab of the selected event holds.

import { excerpt, traceback } from "./code.js";
import { prompt, reply, tools, usage } from "./conversation.js";
import { h, icon } from "./dom.js";
import { count, duration, number } from "./format.js";
import { facts, section, value } from "./value.js";

const MEANINGS = {
  in_doubt: ["bad", "This call began, and the log has no result. It may or may not have happened."],
  leak: ["bad", "The agent touched the world in a way that was not logged, so a replay cannot be exact."],
  inexact: ["warn", "From here on the order of threads may differ on replay."],
  memory: ["warn", "A tool changed the agent's memory, which a replay does not repeat."],
  unchecked: ["warn", "A replay cannot check this, so none passes."],
  unlogged: ["warn", "This is not in the log, so a replay does not check it."],
  deadlock: ["bad", "No task could go on."],
  cancelled: ["plain", "It was cancelled."],
  disconnected: ["warn", "The client left, so the agent was cancelled."],
  closed: ["plain", "The agent closed this stream before its end."],
  unfinished: ["warn", "The log ends before this call does."],
  attempted: ["warn", "The agent asked for this, and it was not made."],
  unanswered: ["warn", "The recording has no answer for this."],
  edited: ["info", "This result was set by hand, for this fork."],
  faked: ["info", "A fake gave this result."],
  running: ["info", "It is still under way."],
  wait: ["plain", "The agent waited for a lock or a semaphore that it shares with other runs."],
};

// [name, count, build] for each tab that the event has.
export function tabsOf(run, detail, sources) {
  const { model, site } = detail;
  return [
    ["Overview", null, () => overview(run, detail, sources)],
    model?.tools.length > 0 && ["Tools", model.tools.length, () => tools(model)],
    model && ["Parameters", null, () => [usage(model), section("Parameters", value(model.parameters))]],
    site && ["Source", null, () => excerpt(sources, site)],
    ["Raw", null, () => raw(run, detail)],
  ].filter(Boolean);
}

function overview(run, detail, sources) {
  const { seq, input, output, error, http, model, chunks, site, passage } = detail;
  const flags = run.flags(seq);
  const isStopped = flags.includes("cancelled") || flags.includes("disconnected");
  const meanings = [...flags, run.shape[seq].kind === "call" && run.shape[seq].type].filter((flag) => Object.hasOwn(MEANINGS, flag)).map((flag) => MEANINGS[flag]);
  const refusal = http?.status >= 400 && `The server answered ${http.status}.`;
  const isStart = run.shape[seq].kind === "start";
  const parts = model
    ? [usage(model), prompt(model, (other) => run.goto(other)), reply(model, run.spanOf[seq], otherReply(detail))]
    : [
        input && section(isStart ? "Arguments" : "Input", value(input)),
        http && exchange(http, false),
        chunks?.length > 0 && section(count(chunks.length, "chunk"), value({ fields: chunks.map(([at, each]) => [`#${at}`, each]) })),
        passage && pieces(run, seq, passage),
        output && section(run.shape[seq].kind === "call" ? "Output" : "Value", value(output)),
        (isStart || !(input || http || output || error)) && section("Fields", fieldsOf(run, seq, detail.fields)),
      ];
  return [
    meanings.map(([tone, text]) => h(`.notice.${tone}`, icon("warning"), h("span", text))),
    (detail.fields.withheld || detail.ending?.withheld) && h(".notice.info", icon("shield"), h("span", "Whoever made this copy withheld some of this event.")),
    ((error && !isStopped) || refusal) && h(".notice.bad", icon("warning"), h("b", error?.summary ?? refusal)),
    parts,
    error?.frames.length > 0 && section("Raised at", traceback(sources, error.frames)),
    site && section("Called from", excerpt(sources, site, 3)),
  ];
}

function fieldsOf(run, seq, own) {
  const all = { seq, kind: run.shape[seq].kind, task: run.taskOf(seq).path, time: +(run.started + run.micros[seq] / 1e6).toFixed(6), ...own };
  const shown = (each) => ({ string: { text: each }, number: { json: String(each) } })[typeof each] ?? each;
  return value({ fields: Object.entries(all).map(([name, each]) => [name, shown(each)]) });
}

function pieces(run, seq, [first, last]) {
  if (seq === first) return h("p.muted", `This came in pieces, at events ${first} to ${last}.`);
  return h("p.muted", "This is one piece. ", h("button.link", { type: "button", onclick: () => run.goto(first) }, "See them together"));
}

// An error's body, embeddings, or an object from a model that is a function.
function otherReply({ http, output, chunks }) {
  if (chunks?.length) return chunks.map(([, each]) => value(each));
  return http?.status || output ? value(http?.response ?? output) : h("span.muted", "None came.");
}

function exchange(http, isRaw) {
  const bytes = (shown) => value(isRaw && "json" in shown ? { text: shown.json } : shown);
  const side = (title, first, headers, body) =>
    section(title, h(".value.json", first), isRaw && value(headers), body.text !== "" && h(".bytes", bytes(body)));
  return [
    side("Request", `${http.method} ${http.url}`, http.request_headers, http.request),
    http.status !== null && side("Response", `HTTP ${http.status}`, http.response_headers, http.response),
  ];
}

function raw(run, { seq, fields, ending, http, input, output, error, model }) {
  const arrival = ([at, size]) => [`#${at}`, `${number(size)} bytes, after ${duration(run.micros[at] - run.micros[seq])}`];
  return [
    http && exchange(http, true),
    http?.sizes.length > 1 && h("details", h("summary", count(http.sizes.length, "chunk")), facts(http.sizes.map(arrival))),
    model && input && section("Input", value(input)),
    model && output && section("Output", value(output)),
    error?.value && section("Error", value(error.value)),
    section("Event", fieldsOf(run, seq, fields)),
    ending && run.spanOf[seq].end !== null && section("Its result", fieldsOf(run, run.spanOf[seq].end, ending)),
  ];
}
