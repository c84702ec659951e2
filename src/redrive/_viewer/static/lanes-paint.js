// Draws the lanes. Only what is on the screen is visited, and one pixel is painted once.

import { duration, number } from "./format.js";
import { paintRow } from "./lanes-bars.js";
import { rowOf } from "./lanes-layout.js";
import { bisect } from "./run.js";

export const RULER = 24;
const HUES = ["model", "tool", "write", "bad", "good", "plain"];
const DIAMOND = [[0, -6], [6, 0], [0, 6], [-6, 0]];

// `view` has the range of places, the size, the scroll position, and `x` from a place to a pixel.
export function paint(canvas, run, layout, view) {
  const scale = devicePixelRatio;
  [canvas.width, canvas.height] = [view.width * scale, view.height * scale];
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const names = ["line", "faint", "muted", "text", "accent", ...HUES.flatMap((hue) => [hue, `${hue}-soft`])];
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
    const [left, top] = [x(seq), row.top + row.height / 2];
    const middle = before && (before[0] + left) / 2;
    if (before) pen.bezierCurveTo(middle, before[1], middle, top, left, top);
    else pen.moveTo(left, top);
    before = [left, top];
  }
  [pen.strokeStyle, pen.globalAlpha] = [ink.accent, 0.35];
  pen.stroke();
  pen.globalAlpha = 1;
}

function paintLane(scene, lane) {
  const { pen, run, view, ink, x } = scene;
  const middle = lane.line.top + lane.line.height / 2;
  pen.fillStyle = ink.faint;
  pen.fillRect(0, lane.top + lane.height - 1, view.width, 1);
  pen.fillStyle = ink.line;
  const [born, ended] = [Math.max(x(lane.first), 0), Math.min(x(lane.last ?? run.last), view.width)];
  pen.fillRect(born, middle - 0.5, Math.max(ended - born, 0), 1);
  const [from, to] = [-8, view.width + 8].map((edge) => bisect(lane.points.length, (at) => x(lane.points[at]) > edge));
  const points = lane.points.slice(from, to);
  const standsOut = (seq) => run.shape[seq].flags.length && !run.shape[seq].isMinor;
  const isDrawn = (seq) => !run.shape[seq].isMinor || run.axis === "order";
  paintPoints(scene, points.filter(isDrawn), (seq, left) => {
    pen.fillStyle = ink.muted;
    pen.arc(left, middle, run.shape[seq].isMinor ? 1.2 : 2.2, 0, 7);
  });
  for (const row of lane.rows) {
    if (row.top + row.height > view.top && row.top < view.top + view.height) paintRow(scene, row);
  }
  paintPoints(scene, points.filter(standsOut), (seq, left) => {
    pen.fillStyle = ink[run.hue(seq)];
    for (const [dx, dy] of DIAMOND) pen.lineTo(left + dx, middle + dy);
  });
}

function paintPoints({ pen, x }, points, trace) {
  let covered = -Infinity;
  for (const seq of points) {
    const left = x(seq);
    if (left < covered) continue;
    covered = left + 2;
    pen.beginPath();
    trace(seq, left);
    pen.fill();
  }
}
