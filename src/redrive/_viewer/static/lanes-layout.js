// Gives each task a lane, and each of its calls and steps a row in it.

const [ROW, STEP_ROW, LINE_ROW, PADDING] = [22, 16, 8, 4];

// A helper has a lane of its own, and a minor call a bar, only with `everyTask`.
export function layOut(run, everyTask) {
  const owner = (task) => task && (everyTask ? task : task.home);
  const own = run.tasks.filter((task) => owner(task) === task);
  const lanes = new Map(own.map((task) => [task, { task, steps: [], calls: [], points: [], children: [] }]));
  const byTask = run.tasks.map((task) => lanes.get(owner(task)));
  run.shape.forEach((shape, seq) => {
    const [lane, span] = [byTask[run.task[seq]], run.spanOf[seq]];
    const isOwn = lane.task === run.tasks[run.task[seq]];
    lane.first ??= seq;
    if (isOwn && shape.kind === "exit") lane.last = seq;
    if (span?.start === seq && (everyTask || !run.isMinor(seq))) place(span.isStep ? lane.steps : lane.calls, span);
    else if (span ? span.start === seq : shape.kind !== "spawn") lane.points.push(seq);
  });
  const roots = [];
  for (const lane of lanes.values()) (lanes.get(owner(lane.task.parent))?.children ?? roots).push(lane);
  const shown = inTreeOrder(roots);
  let top = 0;
  for (const lane of shown) {
    lane.top = top;
    top += PADDING;
    lane.rows = [...lane.steps, ...(lane.calls.length ? lane.calls : [[]])].map((spans) => {
      const height = spans[0]?.isStep ? STEP_ROW : spans.length || !lane.steps.length ? ROW : LINE_ROW;
      top += height;
      return { spans, top: top - height, height };
    });
    lane.line = lane.rows[lane.steps.length];
    top += PADDING;
    lane.height = top - lane.top;
  }
  return { lanes: shown, byTask, height: top };
}

function place(rows, span) {
  const free = rows.find((row) => (row.at(-1).end ?? Infinity) < span.start);
  if (free) free.push(span);
  else rows.push([span]);
}

function inTreeOrder(roots) {
  const ordered = [];
  const waiting = roots.toReversed().map((lane) => [lane, 0]);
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
  const lane = layout.byTask[run.task[span ? span.start : seq]];
  return (span && lane.rows.find((row) => row.spans.includes(span))) ?? lane.line;
}
