// Draws one row of calls or steps.

import { bisect } from "./run.js";

export const NARROWEST = 3;
const HATCHED = ["in_doubt", "cancelled", "unfinished", "attempted", "unanswered"];
// A bar narrower than this has its name beside it, if there is room.
const [ROOMY, INSET] = [46, 6];

export function paintRow(scene, { spans, top, height }) {
  const { pen, run, view, ink, x } = scene;
  // By hue, the calls too narrow for bars that are still to be drawn. Neighbours become one band.
  const bands = new Map();
  const paintBand = ([from, to], hue) => {
    // What stands out is drawn taller, so that a crowd of neighbours cannot hide it.
    const inset = hue === "bad" ? -1 : hue === "write" ? 2 : 5;
    pen.fillStyle = ink[hue];
    pen.fillRect(from, top + inset, to - from, height - 2 * inset);
  };
  const first = bisect(spans.length, (each) => x(spans[each].end ?? run.last) > -NARROWEST);
  for (let at = first; at < spans.length; at++) {
    const span = spans[at];
    const left = Math.max(x(span.start), -8);
    if (left > view.width) break;
    const width = Math.max(Math.min(x(span.end ?? run.last), view.width + 8) - left, NARROWEST);
    const hue = run.hue(span.start);
    if (width > NARROWEST) paintBar(scene, span, hue, [left, top + 2, width, height - 4]);
    else if (left <= bands.get(hue)?.[1]) bands.get(hue)[1] = left + 2;
    else {
      if (bands.has(hue)) paintBand(bands.get(hue), hue);
      bands.set(hue, [left, left + 2]);
    }
    const gap = (spans[at + 1] ? x(spans[at + 1].start) : view.width) - left - width;
    if (width < ROOMY && gap > ROOMY) paintWords(scene, span, hue, [left + width, top, gap, height], false);
    else if (width > 24) paintWords(scene, span, hue, [Math.max(left, 0), top, width + Math.min(left, 0), height], true);
  }
  bands.forEach(paintBand);
}

function paintBar({ pen, run, ink }, span, hue, [left, top, width, height]) {
  pen.beginPath();
  pen.roundRect(left + 0.5, top + 0.5, width - 1, height - 1, 4);
  [pen.fillStyle, pen.strokeStyle] = [ink[`${hue}-soft`], ink[hue]];
  pen.fill();
  if (!span.isStep) pen.stroke();
  if (!run.flags(span.start).some((flag) => HATCHED.includes(flag))) return;
  pen.save();
  pen.clip();
  pen.beginPath();
  for (let at = left - height; at < left + width; at += 7) {
    pen.moveTo(at, top + height);
    pen.lineTo(at + height, top);
  }
  pen.globalAlpha = 0.25;
  pen.stroke();
  pen.restore();
}

function paintWords({ pen, run, view, ink, font }, span, hue, [left, top, width, height], isInside) {
  view.lacksWords ||= !span.isStep && !run.lines.get(span.start);
  const [name, gist] = span.isStep ? [span.shape.name, ""] : run.words(span.start);
  const marks = run.badges(span.start).join(", ").replaceAll("_", " ");
  const pieces = [[name, span.isStep ? 500 : 600, hue], [marks.toUpperCase(), 700, hue], [isInside && gist, 400, "text"]];
  let at = left + INSET;
  for (const [text, weight, colour] of pieces.filter(([each]) => each)) {
    [pen.font, pen.fillStyle] = [font(weight), ink[colour]];
    const room = left + width - 3 - at;
    const fits = bisect(text.length, (last) => pen.measureText(text.slice(0, last + 1)).width > room);
    if (fits < text.length && text !== name && fits < 10) break;
    const shown = fits < text.length ? `${text.slice(0, Math.max(fits - 2, 1))}…` : text;
    if (!isInside) pen.clearRect(at - 2, top + height / 2 - 3, pen.measureText(shown).width + 4, 6);
    pen.fillText(shown, at, top + height / 2 + 0.5);
    at += pen.measureText(shown).width + INSET;
  }
}
