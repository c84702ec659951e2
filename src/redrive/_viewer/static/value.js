// Values, whole. A long one is in blocks, and the browser lays out only those on the screen.

import { copyButton, h } from "./dom.js";
import { count } from "./format.js";
import { coloured, indented } from "./json.js";

const WITHHELD = "[withheld]";
const BLOCK = 4000;
const MOST_COLOURED = 30000;

export function value(shown) {
  if (shown.text === WITHHELD) return h(".value.text.withheld", WITHHELD);
  if (shown.fields) return h("dl.fields", shown.fields.map(([name, each]) => [h("dt", name), h("dd", value(each))]));
  const isJson = "json" in shown;
  const text = isJson ? indented(shown.json) : shown.text;
  const selector = `.value.${isJson ? "json" : "text"}`;
  if (!text) return h(`${selector}.empty`);
  if (text.length <= (isJson ? MOST_COLOURED : BLOCK)) return h(selector, isJson ? coloured(text) : text);
  const copy = copyButton("copy", "Copy it all", () => text);
  return h(".long", h(".size", count(text.length, "character"), copy), h(selector, { tabindex: 0 }, blocks(text)));
}

function blocks(text) {
  const made = [];
  for (let from = 0; from < text.length; ) {
    let piece = text.slice(from, from + BLOCK);
    if (from + BLOCK < text.length) {
      const end = piece.lastIndexOf("\n") + 1 || piece.lastIndexOf(" ") + 1;
      piece = end ? piece.slice(0, end) : piece.replace(/[\ud800-\udbff]$/, "");
    }
    made.push(h(".block", piece));
    from += piece.length;
  }
  return made;
}

export function section(title, ...content) {
  return h("section.part", h("h3", title), content);
}

export function facts(pairs) {
  return value({ fields: pairs.filter(([, text]) => text != null).map(([name, text]) => [name, { text: String(text) }]) });
}
