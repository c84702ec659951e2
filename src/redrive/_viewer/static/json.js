// JSON's text, indented and coloured without parsing it, so that every number and key stays as it was.

import { h } from "./dom.js";

const ONE_LINE = 72;
const TOKEN = /("(?:[^"\\]|\\.)*")(?=(:)?)|-?\d[\d.eE+-]*|true|false|null/g;

function endOfString(text, at) {
  for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
  return at;
}

export function indented(text) {
  if (text.length <= ONE_LINE) return text;
  const pieces = [];
  const marks = /["{}[\],:]/g;
  let [depth, from] = [0, 0];
  const newline = () => `\n${"  ".repeat(Math.max(depth, 0))}`;
  for (let found; (found = marks.exec(text)); from = marks.lastIndex) {
    const [mark, at] = [found[0], found.index];
    if (at > from) pieces.push(text.slice(from, at).trim());
    if (mark === '"') pieces.push(text.slice(at, (marks.lastIndex = endOfString(text, at) + 1)));
    else if (mark === ":") pieces.push(": ");
    else if (mark === ",") pieces.push(`,${newline()}`);
    else if ("}]".includes(mark)) pieces.push((depth--, newline()) + mark);
    else if ("}]".includes(text[at + 1])) pieces.push(text.slice(at, ++marks.lastIndex));
    else pieces.push(mark + (depth++, newline()));
  }
  return pieces.join("") + text.slice(from);
}

export function coloured(text) {
  const nodes = [];
  let from = 0;
  for (const found of text.matchAll(TOKEN)) {
    nodes.push(text.slice(from, found.index), h(`span.${found[2] ? "key" : found[1] ? "string" : "literal"}`, found[0]));
    from = found.index + found[0].length;
  }
  return [...nodes, text.slice(from)];
}
