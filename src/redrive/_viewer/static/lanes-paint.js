// Draws the lanes. Only what is on the screen is visited, and one pixel is painted once.

import { duration, number } from "./format.js";
import { rowOf } from "./lanes-layout.js";
import { bisect } from "./run.js";

export const RULER = 24;
export const NARROWEST = 3;
const HUES = ["model", "tool", "write", "bad", "good", "plain"];
const HATCHED = ["in_doubt", "cancelled", "unfinished", "attempted", "unanswered"];

// `view` has the range of places, the size, the scroll position, and `x` from a place to a pixel.
export function paint(canvas, run, layout, view) {
  const scale = devicePixelRatio;
  [canvas.width, canvas.height] = [view.width * scale, view.height * scale];
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const names = ["line", "faint", "muted", "text", "panel", ...HUES.flatMap((hue) => [hue, `${hue}-soft`])];
  const ink = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const font = (weight) => `${weight} 11.5px ${style.fontFamily}`;
  const scene = { pen, run, layout, view, ink, font, x: (seq) => view.x(run.place(seq)) };
  pen.scale(scale, scale);
  pen.textBaseline = "middle";
  ruler(scene);
  pen.beginPath();
  pen.rect(0, RULER, view.width, view.height);
  pen.clip();
  pen.translate(0, RULER - view.top);
  if (run.axis === "order") baton(scene);
  for (const lane of visibleLanes(layout, view)) paintLane(scene, lane);
}

export function visibleLanes({ lanes }, view) {
  const from = bisect(lanes.length, (at) => lanes[at].top + lanes[at].height > view.top);
  return lanes.slice(from, bisect(lanes.length, (at) => lanes[at].top > view.top + view.height));
}

function ruler({ pen, run, view, ink, font }) {
  const rough = Math.max(((view.to - view.from) * 100) / view.width, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough);
  const seconds = (place) => `${(place / 1e6).toFixed(Math.max(0, 6 - Math.floor(Math.log10(step))))} s`;
  const time = (place) => (view.to / step < 100 && view.to < 6e7 ? duration(place) : seconds(place));
  pen.font = font(400);
  for (let place = Math.ceil(view.from / step) * step; place <= view.to; place += step) {
    const left = Math.round(view.x(place));
    pen.fillStyle = ink.faint;
    pen.fillRect(left, 6, 1, view.height);
    pen.fillStyle = ink.muted;
    const text = run.axis === "time" && place ? time(place) : number(place);
    if (left + 5 + pen.measureText(text).width < view.width) pen.fillText(text, left + 5, RULER / 2);
  }
  pen.fillStyle = ink.line;
  pen.fillRect(0, RULER - 1, view.width, 1);
}

// The one thread of control, as it passes from task to task.
function baton({ pen, run, layout, view, ink, x }) {
  if (view.to - view.from > view.width / 5) return;
  pen.beginPath();
  let before = null;
  for (let seq = Math.max(Math.floor(view.from), 0); seq <= Math.min(view.to + 1, run.last); seq++) {
    const row = rowOf(run, layout, seq);
    if (!row) continue;
    const [left, top] = [x(seq), row.top + row.height / 2];
    const middle = before && (before[0] + left) / 2;
    if (before) pen.bezierCurveTo(middle, before[1], middle, top, left, top);
    else pen.moveTo(left, top);
    before = [left, top];
  }
  pen.strokeStyle = ink.muted;
  pen.setLineDash([2, 3]);
  pen.stroke();
  pen.setLineDash([]);
}

function paintLane(scene, lane) {
  const { pen, run, view, ink, x } = scene;
  const { top, height } = lane.rows.at(-1);
  const middle = top + height / 2;
  pen.fillStyle = ink.faint;
  pen.fillRect(0, lane.top + lane.height - 1, view.width, 1);
  pen.fillStyle = ink.line;
  const [born, ended] = [Math.max(x(lane.first), 0), Math.min(x(lane.hasEnded ? lane.last : run.last), view.width)];
  pen.fillRect(born, middle - 0.5, Math.max(ended - born, 0), 1);
  for (const row of lane.rows) paintRow(scene, row);
  let covered = -Infinity;
  for (let at = bisect(lane.points.length, (each) => x(lane.points[each]) > -8); at < lane.points.length; at++) {
    const seq = lane.points[at];
    const [left, { flags, isMinor }] = [x(seq), run.shape[seq]];
    if (left > view.width + 8) break;
    if (left < covered && !flags.length) continue;
    covered = left + 2;
    const size = flags.length && !isMinor ? 6 : isMinor ? 1.5 : 2.5;
    pen.fillStyle = flags.length ? ink[run.hue(seq)] : ink.muted;
    pen.beginPath();
    if (size < 6) pen.arc(left, middle, size, 0, 7);
    else for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0]]) pen.lineTo(left + dx * size, middle + dy * size);
    pen.fill();
  }
}

function paintRow(scene, { spans, top, height }) {
  const { pen, run, view, ink, x } = scene;
  const covered = {};
  for (let at = bisect(spans.length, (each) => x(spans[each].end ?? run.last) > -NARROWEST); at < spans.length; at++) {
    const span = spans[at];
    const left = Math.max(x(span.start), -8);
    if (left > view.width) break;
    const width = Math.max(Math.min(x(span.end ?? run.last), view.width + 8) - left, NARROWEST);
    const hue = run.hue(span.start);
    if (width > NARROWEST) paintBar(scene, span, hue, [left, top + 2, width, height - 4]);
    else if (!(left < covered[hue])) {
      // What stands out is drawn taller, so that a crowd of neighbours cannot hide it.
      const inset = hue === "bad" ? -2 : hue === "write" ? 1 : 4;
      pen.fillStyle = ink[hue];
      pen.fillRect(left, top + inset, 2, height - 2 * inset);
      covered[hue] = left + 1;
    }
  }
}

function paintBar({ pen, run, ink, font }, span, hue, [left, top, width, height]) {
  const flags = run.flags(span.start);
  pen.save();
  pen.beginPath();
  pen.roundRect(left + 0.5, top + 0.5, width - 1, height - 1, 4);
  [pen.fillStyle, pen.strokeStyle] = [ink[`${hue}-soft`], ink[hue]];
  pen.fill();
  if (!span.isStep) pen.stroke();
  pen.clip();
  if (flags.some((flag) => HATCHED.includes(flag))) {
    pen.beginPath();
    for (let at = left - height; at < left + width; at += 7) pen.moveTo(at, top + height), pen.lineTo(at + height, top);
    pen.globalAlpha = 0.25;
    pen.stroke();
    pen.globalAlpha = 1;
  }
  if (width > 28) {
    const [name, gist] = span.isStep ? [span.shape.name, ""] : run.words(span.start);
    const marks = flags.filter((flag) => flag !== "recorded").join(", ").replaceAll("_", " ");
    let at = Math.max(left, 0) + 6;
    for (const [text, weight, colour] of [[name, 600, hue], [marks.toUpperCase(), 700, hue], [gist, 400, "text"]]) {
      [pen.font, pen.fillStyle] = [font(span.isStep ? 500 : weight), ink[colour]];
      pen.fillText(text, at, top + height / 2 + 0.5);
      at += text ? pen.measureText(text).width + 7 : 0;
    }
  }
  pen.restore();
}
