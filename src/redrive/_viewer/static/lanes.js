// The lanes on the screen: scrolling, zooming, pointing, and the cursor. Moving the cursor repaints nothing.

import { fill, h, oncePerFrame } from "./dom.js";
import { duration } from "./format.js";
import { layOut, rowOf } from "./lanes-layout.js";
import { NARROWEST } from "./lanes-bars.js";
import { RULER, paint, visibleLanes } from "./lanes-paint.js";
import { bisect } from "./run.js";

const [MARGIN, REST] = [12, 200];
const px = (element, sizes) => Object.entries(sizes).forEach(([name, size]) => (element.style[name] = `${size}px`));

export function lanes(run) {
  const canvas = h("canvas", { role: "img", "aria-label": "A lane for each task. The list of events has the same." });
  const [names, cursor, ring, tip, spacer] = [".names", ".cursor", ".ring", ".tip", ".spacer"].map((each) => h(each));
  const toggle = h("button.corner", { type: "button", onclick: () => ((everyTask = !everyTask), relayOut()) });
  const plot = h(".plot", canvas, cursor, ring, tip);
  const element = h(".lanes", h(".stage", h(".side", toggle, names), plot), spacer);
  const view = { from: 0, to: 1, top: 0, width: 0, height: 0, isWhole: true };
  view.x = (place) => MARGIN + ((place - view.from) / (view.to - view.from)) * (view.width - 2 * MARGIN);
  const placeAt = (x) => view.from + ((x - MARGIN) / (view.width - 2 * MARGIN)) * (view.to - view.from);
  const extent = () => Math.max(run.place(run.last), 1);
  let everyTask = false;
  let layout, resting;

  const draw = oncePerFrame(() => {
    if (!element.clientHeight) return;
    px(element.firstChild, { height: element.clientHeight });
    px(spacer, { height: Math.max(layout.height + RULER - element.clientHeight, 0) });
    Object.assign(view, { width: plot.clientWidth, height: element.clientHeight, top: element.scrollTop, lacksWords: false });
    if (view.isWhole) [view.from, view.to] = [0, extent()];
    element.classList.toggle("has-more", view.top + view.height < layout.height + RULER - 4);
    paint(canvas, run, layout, view);
    fill(names, visibleLanes(layout, view).map(laneName));
    showCursor();
  });

  function laneName(lane) {
    const { path, label, name: own } = lane.task;
    const name = h(".name", { title: path }, h("span", label, label !== own && h("span.muted", ` ${own}`)));
    px(name, { top: lane.top - view.top, height: lane.height, paddingLeft: 12 + Math.min(lane.depth, 5) * 10 });
    return name;
  }

  function relayOut() {
    layout = layOut(run, everyTask);
    toggle.disabled = run.tasks.every((task) => task.home === task);
    fill(toggle, toggle.disabled ? "Tasks" : everyTask ? "Fold helper tasks" : `Show all ${run.tasks.length} tasks`);
    // Dragging the corner sets a height, which wins over this one.
    element.style.setProperty("--whole", `${Math.max(layout.height + RULER + 1, 64)}px`);
    draw();
  }

  function showCursor() {
    const [span, row] = [run.spanOf[run.seq], rowOf(run, layout, run.seq)];
    const at = view.x(run.axis === "time" ? (run.now ?? run.micros[run.seq]) : run.seq);
    px(cursor, { left: Math.max(Math.min(at, view.width), -2) });
    ring.hidden = !span || run.now !== null || row.top < view.top;
    if (ring.hidden) return;
    const left = Math.max(view.x(run.place(span.start)), -8);
    const right = Math.min(view.x(run.place(span.end ?? run.last)), view.width + 8);
    px(ring, { left, top: row.top + RULER - view.top + 2, width: Math.max(right - left, NARROWEST), height: row.height - 4 });
  }

  function show(from, width) {
    width = Math.min(Math.max(width, run.axis === "time" ? 100 : 4), extent());
    view.from = Math.min(Math.max(from, 0), extent() - width);
    view.to = view.from + width;
    view.isWhole = width === extent();
    draw();
  }

  function zoom(factor, about = run.place(run.seq)) {
    show(about - (about - view.from) / factor, (view.to - view.from) / factor);
  }

  function follow() {
    const place = run.place(run.seq);
    if (!view.isWhole && (place < view.from || place > view.to)) show(place - (view.to - view.from) / 4, view.to - view.from);
    showCursor();
    // Lanes that leapt at every event of a scrub could not be read, so they wait until the cursor rests.
    clearTimeout(resting);
    resting = setTimeout(revealRow, REST);
  }

  function revealRow() {
    const [row, room] = [rowOf(run, layout, run.seq), element.clientHeight - RULER];
    const isOutside = row.top < element.scrollTop || row.top + row.height > element.scrollTop + room;
    if (isOutside && !isDragging) element.scrollTop = row.top - room / 2;
  }

  // The event under the pointer, if there is one.
  function hit(x, y) {
    const top = y - RULER + view.top;
    const lane = y > RULER && layout.lanes[bisect(layout.lanes.length, (at) => layout.lanes[at].top > top) - 1];
    const row = lane && lane.rows?.find((each) => top >= each.top && top < each.top + each.height);
    if (!row) return null;
    const [from, to] = [placeAt(x - 4), placeAt(x + 4)];
    const point = lane.points[bisect(lane.points.length, (at) => run.place(lane.points[at]) > to) - 1];
    const isOnPoint = row === lane.line && point !== undefined && run.place(point) >= from;
    const span = row.spans[bisect(row.spans.length, (at) => run.place(row.spans[at].start) > placeAt(x + 1)) - 1];
    const isOnSpan = span && run.place(span.end ?? run.last) >= from;
    return isOnPoint && (!isOnSpan || run.shape[point].flags.length) ? point : isOnSpan ? span.start : null;
  }

  function showTip(seq, x, y) {
    tip.hidden = seq === null;
    if (tip.hidden) return;
    const span = run.spanOf[seq];
    const took = span?.end != null && duration(run.micros[span.end] - run.micros[seq]);
    const [name, gist] = run.words(seq);
    fill(tip, h("b", name), took && h("span.muted", took), h("span.gist", gist));
    px(tip, { left: Math.max(Math.min(x + 12, view.width - tip.offsetWidth - 4), 0), top: y > 40 ? y - 34 : y + 16 });
  }

  let isDragging = false;
  tip.hidden = true;
  canvas.addEventListener("pointerdown", (event) => {
    isDragging = true;
    canvas.setPointerCapture(event.pointerId);
    run.goto(hit(event.offsetX, event.offsetY) ?? run.seqAt(placeAt(event.offsetX)));
  });
  canvas.addEventListener("pointermove", ({ offsetX, offsetY, movementX }) => {
    if (isDragging && movementX) run.goto(run.seqAt(placeAt(offsetX)));
    showTip(isDragging ? null : hit(offsetX, offsetY), offsetX, offsetY);
  });
  canvas.addEventListener("lostpointercapture", () => (isDragging = false));
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("wheel", (event) => {
    const [width, sideways] = [view.to - view.from, event.deltaX || (event.shiftKey ? event.deltaY : 0)];
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 200), placeAt(event.offsetX));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) show(view.from + (sideways / view.width) * width, width);
    else return;
    event.preventDefault();
  }, { passive: false });
  element.addEventListener("scroll", draw);
  addEventListener("theme", draw);
  new ResizeObserver(draw).observe(element);
  const fit = () => show(0, Infinity);
  run.on("grew", relayOut);
  run.on("words", () => view.lacksWords && draw());
  run.on("axis", fit);
  run.on("moved", follow);
  relayOut();
  // A process may spend most of its time starting, and that is not what anyone came to see.
  const lead = run.outcome === "running" ? 0 : run.place(run.spans.find((span) => !span.isStep)?.start ?? 0);
  if (lead > extent() / 3) show(lead - (extent() - lead) / 30, (extent() - lead) * (31 / 30));
  requestAnimationFrame(() => (follow(), revealRow()));
  return Object.assign(element, { zoom, fit });
}
