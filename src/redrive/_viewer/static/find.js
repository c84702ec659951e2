// Finding text in a panel, however long its values are. Nothing in the panel is changed.

import { fill, h, iconButton, searchBox } from "./dom.js";
import { number } from "./format.js";
import { bisect } from "./run.js";

// Only this many matches on each side of the current one are lit.
const LIT = 200;
for (const name of ["found", "current"]) CSS.highlights.set(name, new Highlight());

export function finder(panel) {
  const tally = h("span.tally", { role: "status" });
  const box = searchBox("Find in this event", () => again(true));
  let [nodes, starts, matches, current, lit] = [[], [], [], 0, []];

  function again(shouldScroll) {
    [nodes, starts, matches, current] = [[], [], [], 0];
    if (box.value) {
      const walker = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT);
      for (let length = 0; walker.nextNode(); length += walker.currentNode.length) {
        nodes.push(walker.currentNode);
        starts.push(length);
      }
      const pattern = new RegExp(box.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
      for (const found of nodes.map((node) => node.data).join("").matchAll(pattern)) matches.push(found.index);
    }
    light(shouldScroll);
  }

  function rangeOf(from) {
    const [range, to] = [new Range(), from + box.value.length];
    const [first, last] = [from, to - 1].map((place) => bisect(starts.length, (at) => starts[at] > place) - 1);
    range.setStart(nodes[first], from - starts[first]);
    range.setEnd(nodes[last], Math.min(to - starts[last], nodes[last].length));
    return range;
  }

  function light(shouldScroll) {
    for (const range of lit) CSS.highlights.forEach((each) => each.delete(range));
    fill(tally, box.value && (matches.length ? `${number(current + 1)} of ${number(matches.length)}` : "none"));
    element.classList.toggle("has-matches", matches.length > 1);
    lit = matches.slice(Math.max(current - LIT, 0), current + LIT).map(rangeOf);
    lit.forEach((range) => CSS.highlights.get("found").add(range));
    const range = lit[Math.min(current, LIT)];
    if (range) CSS.highlights.get("current").add(range);
    if (range && shouldScroll) reveal(range);
  }

  function reveal(range) {
    const holder = range.startContainer.parentElement;
    holder.closest("details")?.setAttribute("open", "");
    holder.scrollIntoView({ block: "nearest" });
    // A block has its true size only once it has been drawn.
    requestAnimationFrame(() => requestAnimationFrame(() => {
      for (const scroller of [holder.closest(".long > .value"), panel].filter(Boolean)) {
        const { top, height } = scroller.getBoundingClientRect();
        scroller.scrollTop += range.getBoundingClientRect().top - top - height / 2;
      }
    }));
  }

  function move(by) {
    current = (current + by + matches.length) % Math.max(matches.length, 1);
    light(true);
  }

  box.addEventListener("keydown", (event) => event.key === "Enter" && move(event.shiftKey ? -1 : 1));
  const buttons = [iconButton("in", "Previous match", () => move(-1)), iconButton("out", "Next match", () => move(1))];
  const element = h(".finder", tally, buttons, box);
  return Object.assign(element, { again, box });
}
