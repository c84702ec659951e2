// The words for each event, fetched by the block as they come on the screen.

import { latest } from "./dom.js";

export class Lines {
  // A cursor that leaps empties this, so that a scrub leaves no backlog.
  wanted = new Set();
  #blocks = new Map();

  constructor(run) {
    this.run = run;
  }

  // Until the run tells of "words", there may be none.
  get(seq) {
    const number = Math.floor(seq / this.run.block);
    if (!this.#blocks.has(number)) {
      this.wanted.add(number);
      queueMicrotask(this.#fetch);
    }
    return this.#blocks.get(number)?.[seq % this.run.block];
  }

  forget(seq) {
    this.#blocks.delete(Math.floor(seq / this.run.block));
  }

  // Ends once something is known of the event at the cursor.
  async settled() {
    if (!this.get(this.run.seq)) await new Promise((done) => this.run.addEventListener("words", done, { once: true }));
  }

  #fetch = latest(async () => {
    const numbers = [...this.wanted];
    if (!numbers.length) return;
    this.wanted.clear();
    await Promise.all(numbers.map(async (number) => {
      const lines = [];
      this.#blocks.set(number, lines);
      const failed = (error) => Array(this.run.block).fill(["", error.message]);
      lines.push(...(await this.run.source.ask("lines", number).catch(failed)));
    }));
    this.run.tell("words");
  });
}
