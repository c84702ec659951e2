// The agent's source, as it was recorded.

import { h } from "./dom.js";
import { baseName } from "./format.js";

function linesOf({ folder, files }, file) {
  const path = [file, `${folder}/${file}`].find((each) => Object.hasOwn(files, each));
  const found = path ?? Object.keys(files).find((each) => each.endsWith(`/${file}`));
  return found && files[found].split(/\r\n|\r|\n/);
}

// With `around`, only that many lines on each side.
export function listing(lines, line, around = Infinity) {
  const first = Math.max(line - around, 1);
  const shown = lines.slice(first - 1, line + around).map((text, at) =>
    h(`.line.${first + at === line ? "here" : ""}`, { "data-number": first + at }, text || " "),
  );
  return h(".listing", { tabindex: 0 }, h("div", shown));
}

export function excerpt(sources, [file, line, name], around) {
  const lines = linesOf(sources, file);
  const where = h(".where", { title: file }, h("b", `${baseName(file)}:${line}`), " in ", name);
  return h(".code", where, lines && listing(lines, line, around));
}

// The frames in the project's own files, or all of them if there are none.
export function traceback(sources, frames) {
  const own = frames.filter(([file]) => linesOf(sources, file));
  const all = h(".value.json", frames.map(([file, line, name]) => `${file}:${line}, in ${name}`).join("\n"));
  return [
    own.slice(-8).map((frame) => excerpt(sources, frame, 1)),
    frames.length > 0 && h("details", { open: !own.length }, h("summary", "The whole traceback"), all),
  ];
}
