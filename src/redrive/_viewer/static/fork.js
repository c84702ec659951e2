// Editing a call's result, and going on from there in a new run.

import { fill, h, problem } from "./dom.js";
import { indented } from "./json.js";
import { address } from "./route.js";
import { api } from "./source.js";

export function fork(run, seq) {
  const editor = h("textarea", { "aria-label": "The result, as JSON", spellcheck: "false", rows: 9, disabled: true });
  const isLive = h("input", { type: "checkbox", checked: true });
  const button = h("button.primary", { type: "button", onclick: start }, "Fork with this result");
  const outcome = h("div", { role: "status" });
  const fail = (error) => fill(outcome, problem(error));

  async function start() {
    button.disabled = true;
    fill(outcome, h("p.muted", "Running the fork…"));
    try {
      const made = await api("fork", { run: run.source.ref }, { seq, value: editor.value, live: isLive.checked });
      const links = [
        h("a.button.primary", { href: address({ run: run.source.ref, with: made.id }) }, "Compare the two"),
        h("a.button", { href: address({ run: made.id }, { seq }) }, "Open the fork"),
      ];
      fill(outcome, h(".group", links), h(".notice.plain", h("span.value", made.report)));
    } catch (error) {
      fail(error);
    }
    outcome.scrollIntoView({ block: "nearest" });
    button.disabled = false;
  }

  api("editable", { run: run.source.ref, seq }).then((text) => Object.assign(editor, { value: indented(text), disabled: false }), fail);
  return h(
    ".fork",
    h("p.muted", "Today's code runs up to this call, gets the result below, and goes on. Tools answer from the recording, so no write is made."),
    editor,
    h(".group", button, h("label", isLive, "Ask live models after this point")),
    outcome,
  );
}
