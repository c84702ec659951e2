// Numbers, times and states in words.

import { h } from "./dom.js";

const NUMBERS = new Intl.NumberFormat("en");
export const number = (value) => NUMBERS.format(value);
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

export function duration(micros) {
  const seconds = micros / 1e6;
  if (micros < 1000) return `${Math.round(micros)} µs`;
  if (seconds < 0.9995) return `${+(micros / 1000).toPrecision(3)} ms`;
  if (seconds < 60) return `${+seconds.toPrecision(3)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

const TONES = {
  good: ["ok", "same"],
  bad: ["failed", "error", "in_doubt", "leak", "deadlock", "unreadable", "differs", "gap"],
  warn: ["incomplete", "unanswered", "inexact", "memory", "unchecked", "unlogged", "flaky", "unfinished", "attempted", "disconnected"],
  write: ["write"],
  info: ["running", "edited", "faked"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";
export const pill = (word, text = word.replaceAll("_", " ")) => h(`span.pill.${toneOf(word)}`, text);
