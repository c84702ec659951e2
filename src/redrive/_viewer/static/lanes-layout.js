// Gives each task a lane, and each of its calls and steps a row in it.

import { baseName } from "./format.js";

export const ROW = 24;
const STEP_ROW = 17;
const PADDING = 5;

// Frameworks start many tasks that only pass things on. Those get a lane with `everyTask`.
export function layOut(run, everyTask) {
  const lanes = run.tasks.map((path) => ({ path, steps: [], calls: [], points: [], children: [], first: -1 }));
  run.shape.forEach((shape, seq) => {
    const [lane, span] = [lanes[run.task[seq]], run.spanOf[seq]];
    if (lane.first < 0) lane.first = seq;
    lane.last = seq;
    lane.hasEnded = shape.kind === "exit";
    lane.matters ||= !shape.isMinor;
    if (span?.start === seq) place(span.isStep ? lane.steps : lane.calls, span);
    else if (!span && shape.kind !== "spawn") lane.points.push(seq);
  });
  const shown = inTreeOrder(lanes.filter((lane) => everyTask || lane.matters));
  let top = 0;
  for (const lane of shown) {
    lane.top = top;
    top += PADDING;
    lane.rows = [...lane.steps, ...(lane.calls.length ? lane.calls : [[]])].map((spans) => {
      const height = spans[0]?.isStep ? STEP_ROW : spans.length || !lane.steps.length ? ROW : 8;
      top += height;
      return { spans, top: top - height, height };
    });
    top += PADDING;
    lane.height = top - lane.top;
  }
  return { lanes: shown, byTask: lanes, height: top, hidden: lanes.length - shown.length };
}

function place(rows, span) {
  const free = rows.find((row) => (row.at(-1).end ?? Infinity) < span.start);
  if (free) free.push(span);
  else rows.push([span]);
}

function inTreeOrder(lanes) {
  const byPath = new Map(lanes.map((lane) => [lane.path, lane]));
  const roots = [];
  for (const lane of lanes) {
    let path = lane.path;
    do path = path.slice(0, Math.max(path.lastIndexOf("/"), 0));
    while (path && !byPath.has(path));
    lane.name = baseName(lane.path);
    (path ? byPath.get(path).children : roots).push(lane);
  }
  const ordered = [];
  const waiting = roots.reverse().map((lane) => [lane, 0]);
  while (waiting.length) {
    const [lane, depth] = waiting.pop();
    ordered.push(Object.assign(lane, { depth }));
    for (const child of lane.children.toReversed()) waiting.push([child, depth + 1]);
  }
  return ordered;
}

// The row that an event is drawn in.
export function rowOf(run, layout, seq) {
  const span = run.spanOf[seq];
  const rows = layout.byTask[run.task[span ? span.start : seq]].rows;
  return (span && rows?.length > 1 && rows.find((row) => row.spans.includes(span))) || rows?.at(-1);
}
