// A model call: the messages that it was sent, its reply, and its tools.

import { fill, h, icon } from "./dom.js";
import { count, number } from "./format.js";
import { bisect } from "./run.js";
import { value } from "./value.js";

// A longer history than this is folded.
const OPEN_HISTORY = 3;

function part({ kind, name, url, value: shown }) {
  if (kind === "image") return h("img", { src: url, alt: "A picture in the prompt" });
  if (kind === "call") return h(".tool-use", h(".head", icon("out"), "calls ", h("b", name)), value(shown));
  if (kind === "result") return h(".tool-use", h(".head", icon("in"), "result", name && [" of ", h("b", name)]), value(shown));
  return kind === "thinking" ? h(".thinking", value(shown)) : value(shown);
}

function message({ role, parts }, isNew) {
  const side = ["system", "user", "assistant", "tool"].includes(role) ? role : "user";
  const label = h(".role", role, isNew && h("span.pill.info", "new"));
  return h(`.message.from-${side}.${isNew ? "is-new" : ""}`, label, h(".parts", parts.map(part)));
}

export function prompt(model, goto) {
  const fresh = new Set(model.previous === null ? [] : model.new);
  const groups = [];
  model.messages.forEach((each, at) => {
    const isOld = model.previous !== null && !fresh.has(at);
    if (groups.at(-1)?.isOld !== isOld) groups.push({ isOld, messages: [] });
    groups.at(-1).messages.push(message(each, fresh.has(at)));
  });
  const earlier = h("button.link", { type: "button", onclick: () => goto(model.previous) }, `event ${model.previous}`);
  return [
    model.previous !== null && h("p.muted", `${count(fresh.size, "message")} new since the call at `, earlier, "."),
    groups.map(({ isOld, messages }) =>
      isOld && messages.length > OPEN_HISTORY
        ? h("details.history", h("summary", count(messages.length, "earlier message")), messages)
        : messages,
    ),
  ];
}

// How much of the reply's text had arrived at an event.
export function arrived(model, span, seq) {
  if (span.end !== null && seq >= span.end) return model.text.length;
  return model.pace[bisect(model.pace.length, (at) => model.pace[at][0] > seq) - 1]?.[1] ?? 0;
}

// At a chunk, the text that is still to come is faint.
export function reply(model, span, other) {
  const text = h("div");
  const parts = [model.text && text, model.calls.map(part), !model.text && !model.calls.length && other];
  const element = h(".message.from-assistant.reply", h(".role", "reply"), h(".parts", parts));
  let shown = null;
  element.moveTo = (seq) => {
    const length = seq === span.start ? model.text.length : arrived(model, span, seq);
    if (length === shown) return;
    shown = length;
    const [come, rest] = [model.text.slice(0, length), model.text.slice(length)];
    fill(text, rest ? h(".value.text", h("span.come", come), h("span.to-come", rest)) : value({ text: come }));
  };
  return element;
}

export function usage(model) {
  const tokens = (amount, what) => amount !== null && h("span", h("b", number(amount)), ` tokens ${what}`);
  const { provider, requested_model: asked, served_model: served, finish_reasons: reasons } = model;
  return h(
    ".usage",
    served && h("span", "snapshot ", h("b", served)),
    asked && asked !== served && h("span", "asked for ", h("b", asked)),
    provider && h("span", "provider ", h("b", provider)),
    tokens(model.input_tokens, "in"),
    tokens(model.output_tokens, "out"),
    reasons && h("span", "finish ", h("b", reasons.join(", "))),
  );
}

export function tools(model) {
  return model.tools.map((each) =>
    h(".definition", h("b", each.name), each.description && h("p", each.description), value(each.value)),
  );
}
