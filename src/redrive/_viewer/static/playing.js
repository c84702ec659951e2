// While a run plays: the latest calls, each with as much of its answer as had arrived.

import { arrived } from "./conversation.js";
import { fill, h } from "./dom.js";
import { duration, pill } from "./format.js";
import { bisect } from "./run.js";

const [SHOWN, AHEAD, TAIL] = [6, 4, 1500];

export function playing(run) {
  const body = h(".body");
  // By call. Null while it is being fetched.
  let models = new Map();

  function card(span) {
    const [[name, gist], model] = [run.words(span.start), models.get(span.start)];
    const isOver = span.end !== null && span.end <= run.seq;
    const streamed = model?.text.slice(0, arrived(model, span, run.seq)).slice(-TAIL);
    const answer = streamed || (isOver && run.words(span.end)[1]);
    const took = (isOver ? run.micros[span.end] : run.now) - run.micros[span.start];
    const flags = (isOver ? run.badges(span.start) : span.shape.flags).map((flag) => pill(flag));
    return h(
      `.flight.${isOver ? "" : "is-open"}`,
      h(".head", h(`b.${run.hue(span.start)}`, name), flags, h("span.muted", run.taskOf(span.start).home.label), h("span.took", duration(took))),
      h(".gist", gist),
      h(".answer", answer),
    );
  }

  run.on("moved", () => {
    if (run.now === null) return;
    const next = bisect(run.spans.length, (at) => run.spans[at].start > run.seq);
    const near = run.spans.slice(Math.max(next - 500, 0), next).filter((span) => !span.isStep);
    const open = near.filter((span) => (span.end ?? Infinity) > run.seq).slice(-SHOWN);
    const over = near.filter((span) => span.end !== null && span.end <= run.seq).sort((a, b) => b.end - a.end);
    const shown = [...open, ...over].slice(0, SHOWN).sort((a, b) => b.start - a.start);
    const wanted = [...shown, ...run.spans.slice(next, next + AHEAD)].filter((span) => span.shape.type === "model");
    for (const { start } of wanted) {
      // A failure is told by the event's own panel, once playing stops there.
      if (!models.has(start)) run.detail(start).then(({ model }) => models.set(start, model), () => {});
    }
    models = new Map(wanted.map(({ start }) => [start, models.get(start) ?? null]));
    fill(body, shown.map(card), !shown.length && h("p.muted", "No call has been made yet."));
  });
  return h("section.playing.panel", h(".bar", h("b", "As it happened"), h("span.muted", "Pause to see an event in full.")), body);
}
