// The scrubber, and playing a run at the pace that it had.

import { choice, fill, h, icon, iconButton } from "./dom.js";
import { duration, number } from "./format.js";
import { bisect } from "./run.js";

const SPEEDS = [0.05, 0.25, 1, 4, 16, 256];

export function transport(run, { step, zoom, fit }) {
  const play = h("button.square.primary", { type: "button", onclick: toggle });
  const options = SPEEDS.map((each) => h("option", { value: each, selected: each === 1 }, `${each}×`));
  const speed = h("select", { "aria-label": "Speed" }, options);
  const slider = h("input.scrubber", { type: "range", min: 0, step: 1, "aria-label": "Position in the run" });
  const readout = h("span.readout");
  const axes = choice(".segments", "Axis", [["time", "Real time"], ["order", "Event order"]], run.axis, setAxis);
  let frame;

  function setAxis(axis) {
    run.axis = axis;
    axes.press(axis);
    run.tell("axis");
  }

  function toggle() {
    cancelAnimationFrame(frame);
    if (run.now !== null) return run.goto(run.seq);
    const from = run.seq === run.last ? 0 : run.seq;
    run.goto(from, run.micros[from]);
    let before = null;
    frame = requestAnimationFrame(function advance(time) {
      if (run.now === null) return;
      const now = run.now + (time - (before ?? time)) * 1000 * speed.value;
      before = time;
      if (now >= run.micros[run.last]) return run.goto(run.last);
      run.goto(bisect(run.last + 1, (seq) => run.micros[seq] > now) - 1, now);
      frame = requestAnimationFrame(advance);
    });
  }

  function showPlace() {
    const micros = run.now ?? run.micros[run.seq];
    slider.max = run.place(run.last);
    slider.value = run.axis === "time" ? micros : run.seq;
    slider.setAttribute("aria-valuetext", `Event ${run.seq}, at ${duration(micros)}`);
    fill(readout, h("b", number(run.seq)), ` of ${number(run.last)}`, h("span.muted", duration(micros)));
  }

  function showButton() {
    const [name, label] = run.now === null ? ["play", "Play"] : ["pause", "Pause"];
    fill(play, icon(name)).setAttribute("aria-label", (play.title = label));
  }

  slider.addEventListener("input", () => run.goto(run.seqAt(Number(slider.value))));
  run.on("moved grew axis", showPlace);
  run.on("playing", showButton);
  showPlace();
  showButton();
  const element = h(
    ".transport",
    h(".group", iconButton("back", "Previous event", () => step(-1)), play, iconButton("next", "Next event", () => step(1)), speed),
    slider,
    readout,
    axes,
    h(".group", iconButton("minus", "Zoom out", () => zoom(0.5)), iconButton("plus", "Zoom in", () => zoom(2)), iconButton("fit", "Show the whole run", fit)),
  );
  return Object.assign(element, { toggle, swapAxis: () => setAxis(run.axis === "time" ? "order" : "time") });
}
