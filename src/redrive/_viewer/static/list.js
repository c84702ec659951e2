// A list of any length, of which only the rows on the screen exist.

import { fill, h, oncePerFrame } from "./dom.js";

const ROW = 28;
// Browsers cannot scroll an element that is much taller.
const TALLEST = 8e6;

export function list(label, rowAt, onpick) {
  const [rows, spacer] = [h(".rows"), h("div")];
  const element = h(".list", { role: "listbox", tabindex: 0, "aria-label": label }, h(".window", rows), spacer);
  let length = 0;
  const stretch = () => Math.max((length * ROW - element.clientHeight) / (TALLEST - element.clientHeight), 1);

  const refresh = oncePerFrame(() => {
    const top = element.scrollTop * stretch();
    const first = Math.floor(top / ROW);
    const size = Math.max(Math.min(Math.ceil(element.clientHeight / ROW) + 1, length - first), 0);
    const shown = Array.from({ length: size }, (_, at) => {
      const row = rowAt(first + at);
      Object.assign(row, { id: `row-${first + at}`, role: "option", ariaPosInSet: first + at + 1, ariaSetSize: length });
      row.dataset.at = first + at;
      return row;
    });
    rows.style.transform = `translateY(${first * ROW - top}px)`;
    fill(rows, shown);
    element.setAttribute("aria-activedescendant", shown.find((row) => row.ariaSelected === "true")?.id ?? "");
  });

  function resize(count) {
    length = count;
    spacer.style.height = `${Math.min(length * ROW, TALLEST)}px`;
    refresh();
  }

  function reveal(at) {
    const [top, room] = [element.scrollTop * stretch(), element.clientHeight];
    if (at * ROW < top || (at + 1) * ROW > top + room) element.scrollTop = (at * ROW - room / 2) / stretch();
    refresh();
  }

  // Rows are replaced at any moment, so one may be gone before a click on it is complete.
  rows.addEventListener("mousedown", (event) => {
    const row = event.target.closest("[data-at]");
    if (row) onpick(Number(row.dataset.at));
  });
  element.addEventListener("scroll", refresh);
  new ResizeObserver(refresh).observe(element);
  return Object.assign(element, { refresh, resize, reveal });
}
