// Every task's stack and variables at the cursor, from the debugger.

import { listing } from "./code.js";
import { fill, h, icon, latest, problem } from "./dom.js";
import { baseName, pill } from "./format.js";
import { api } from "./source.js";
import { section, value } from "./value.js";

export function state(run) {
  const element = h(".state", h("p.muted", "Re-driving the agent to this event…"));

  const look = latest(async (seq, task = null, level = null) => {
    element.ariaBusy = true;
    try {
      show(await api("state", { run: run.source.ref }, { seq, task, level }));
    } catch (error) {
      fill(element, problem(error));
    }
    element.ariaBusy = false;
  });

  const where = (frame) => frame && h("span.muted", `${frame.function}, ${baseName(frame.file)}:${frame.line}`);
  const option = (isChosen, onclick, ...content) => h("button.option", { type: "button", "aria-pressed": String(isChosen), onclick }, content);

  function show({ seq, task, level, tasks, stack, lines, variables, notes }) {
    const taskOption = (each) =>
      option(each.path === task, () => look(seq, each.path), h("b", { title: each.path }, baseName(each.path)), pill(each.status), each.waits_for && h("span.muted", `for ${each.waits_for}`));
    const frameOption = (frame, at) =>
      (frame.is_own || at === level) && option(at === level, () => look(seq, task, at), h("code", frame.code || frame.function), where(frame));
    const frame = stack[level];
    fill(
      element,
      notes.map((text) => h(".notice.warn", icon("warning"), h("span.value", text))),
      h(
        ".columns",
        h("div", section(`Tasks at event ${seq}`, tasks.map(taskOption)), section("Stack", stack.map(frameOption).reverse())),
        h(
          "div",
          section("Variables", variables.length ? value({ fields: variables }) : h("p.muted", "None.")),
          frame.line > 0 && section("Source", h(".code", listing(lines, frame.line, 4))),
        ),
      ),
    );
  }

  return Object.assign(element, { moveTo: (seq) => look(seq) });
}
