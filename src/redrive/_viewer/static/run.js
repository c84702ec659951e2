// One run as the page knows it, and the cursor that every part of the page follows.
// It tells of "grew", "moved", "words", "axis" and "playing".

import { Lines } from "./lines.js";
import { tasksOf } from "./tasks.js";

const KEPT_DETAILS = 48;
const UNREMARKABLE = ["", "read", "live", "aside"];

// The first place in 0..length at which `isPast` holds.
export function bisect(length, isPast) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function shapeOf([kind, type, name, flags, isMinor]) {
  const words = flags.split(" ");
  return { kind, type, name, flags: words.filter((word) => !UNREMARKABLE.includes(word)), isMinor, isAside: words.includes("aside") };
}

export class Run extends EventTarget {
  task = [];
  micros = [];
  shape = [];
  // By event: the call or the step that it belongs to.
  spanOf = [];
  spans = [];
  seq = 0;
  // While playing, the moment between two events.
  now = null;
  axis = "time";
  lines = new Lines(this);
  #details = new Map();
  #once = new Map();

  static async open(source) {
    const run = new Run();
    run.source = source;
    await run.grow();
    return run;
  }

  get last() {
    return this.shape.length - 1;
  }

  on(names, listener) {
    for (const name of names.split(" ")) this.addEventListener(name, listener);
  }

  tell(name) {
    this.dispatchEvent(new Event(name));
  }

  async grow() {
    const first = this.shape.length;
    const more = await this.source.ask("outline", first);
    if (!more.shape.length && more.outcome === this.outcome) return;
    const { id, started, outcome, block, tasks, open, redacted } = more;
    Object.assign(this, { id, started, outcome, block, paths: tasks, open, redacted });
    const shapes = more.shapes.map(shapeOf);
    more.shape.forEach((number, at) => {
      this.task.push(more.task[at]);
      this.micros.push(more.micros[at]);
      this.shape.push(shapes[number]);
      this.spanOf.push(this.#join(first + at, shapes[number], more.back[at]));
    });
    this.tasks = tasksOf(this);
    // The last thing listed may be a passage that has grown.
    for (const seq of [first, this.shape.findLastIndex((shape) => !shape.isMinor)]) this.lines.forget(seq);
    this.#details.clear();
    this.#once.clear();
    this.tell("grew");
  }

  #join(seq, shape, back) {
    if (shape.kind === "call" || shape.type === "enter") {
      this.spans.push({ start: seq, end: null, hue: null, shape, isStep: shape.kind !== "call" });
      return this.spans.at(-1);
    }
    const span = back ? this.spanOf[seq - back] : null;
    if (span && shape.kind !== "chunk") span.end = seq;
    return span;
  }

  // The words that make an event stand out. A call has those of its ending too.
  flags(seq) {
    const [{ kind, flags }, span] = [this.shape[seq], this.spanOf[seq]];
    if (kind !== "call") return flags;
    const ending = span.end === null ? [this.open[seq]] : this.shape[span.end].flags;
    return ending.length ? [...flags, ...ending] : flags;
  }

  // Those that are worth the room in a row or on a bar. SDKs close most streams just before their end.
  badges(seq) {
    return this.flags(seq).filter((flag) => flag !== "recorded" && flag !== "closed");
  }

  // A minor call that went wrong is minor no longer.
  isMinor(seq) {
    return this.shape[seq].isMinor && !(this.shape[seq].kind === "call" && this.hue(seq) === "bad");
  }

  // The name of an event's colour.
  hue(seq) {
    const span = this.spanOf[seq];
    // Drawing asks this of every call, so it is kept for one that has ended.
    if (span?.end != null) return (span.hue ??= this.#hue(span, span.start));
    return this.#hue(span, span ? span.start : seq);
  }

  #hue(span, seq) {
    const flags = this.flags(seq);
    if (["error", "in_doubt", "leak", "deadlock"].some((flag) => flags.includes(flag))) return "bad";
    if (!span || span.isStep || span.shape.isMinor) return "plain";
    if (flags.includes("write")) return "write";
    if (flags.includes("cancelled")) return "plain";
    return { model: "model", input: "good", wait: "plain" }[span.shape.type] ?? "tool";
  }

  // The event whose detail shows this one.
  head(seq) {
    const span = this.spanOf[seq];
    return span && !span.isStep ? span.start : seq;
  }

  taskOf(seq) {
    return this.tasks[this.task[seq]];
  }

  place(seq) {
    return this.axis === "time" ? this.micros[seq] : seq;
  }

  seqAt(place) {
    return Math.max(bisect(this.last + 1, (seq) => this.place(seq) > place) - 1, 0);
  }

  goto(seq, now = null) {
    const wasPlaying = this.now !== null;
    if (Math.abs(seq - this.seq) > this.block) this.lines.wanted.clear();
    this.seq = Math.max(0, Math.min(seq, this.last));
    this.now = now;
    if (wasPlaying !== (now !== null)) this.tell("playing");
    this.tell("moved");
  }

  // An event's name and gist. Until they have come, its name alone.
  words(seq) {
    const { kind, name } = this.shape[this.head(seq)];
    return this.lines.get(seq) ?? [name || kind, ""];
  }

  detail(seq) {
    const head = this.head(seq);
    const found = this.#details.get(head) ?? this.source.ask("event", head);
    this.#details.delete(head);
    this.#details.set(head, found);
    if (this.#details.size > KEPT_DETAILS) this.#details.delete(this.#details.keys().next().value);
    return found;
  }

  // "summary", "proof" or "sources".
  about(name) {
    if (!this.#once.has(name)) this.#once.set(name, this.source.ask(name));
    return this.#once.get(name);
  }
}
