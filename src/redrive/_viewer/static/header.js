// The bar at the top of every page.

import { h, icon, iconButton } from "./dom.js";
import { address } from "./route.js";
import { isExported } from "./source.js";

const KEYS = [
  ["Space", "Play or pause"],
  ["← →  or  K J", "The listed event before or after"],
  ["Shift ← →", "Any event before or after"],
  ["Home  End", "The first or the last event"],
  ["R", "Between a call and its result"],
  ["T", "Real time or event order"],
  ["+  −  0", "Zoom in, out, or to the whole run"],
  ["Ctrl + wheel", "Zoom at the pointer. With Shift, pan"],
  ["/", "Search the run"],
  ["F", "Find in the event"],
  ["N  P", "In a comparison, the next or previous difference"],
  ["?", "This list"],
];

const dark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event("theme"));
}

// A browser that is told to keep nothing throws at the mention of storage.
function stored(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

const chosenTheme = () => setTheme(stored((kept) => kept.getItem("redrive-theme")) ?? (dark.matches ? "dark" : "light"));
dark.addEventListener("change", chosenTheme);
chosenTheme();

function swapTheme() {
  const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  stored((kept) => kept.setItem("redrive-theme", theme));
  setTheme(theme);
}

// `keys` maps a key to what it does. Keys that the focused control has a use for are left to it.
export function onKeys(keys) {
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    const isTyping = target.matches("textarea, select, input:not([type=range])");
    if (isTyping && key === "Escape") return target.blur();
    const isTaken = isTyping || target.closest("dialog") || (key === " " && target.matches("button, summary"));
    const scrolls = target.closest(".body, .story") && ["ArrowUp", "ArrowDown", "Home", "End", " "].includes(key);
    if (isTaken || scrolls || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, key)) return;
    if (keys[key](event) !== false) event.preventDefault();
  });
}

export function header(title, ...content) {
  document.title = `${title} · redrive`;
  const close = h("button", { type: "button", onclick: () => help.close() }, "Close");
  const rows = KEYS.map(([key, text]) => [h("dt", h("kbd", key)), h("dd", text)]);
  const help = h("dialog", { "aria-label": "Keys" }, h("h2", "Keys"), h("dl.fields", rows), close);
  onKeys({ "?": () => help.showModal() });
  return h(
    "header.top",
    h(isExported ? "span.brand" : "a.brand", { href: !isExported && address(), title: !isExported && "All runs" }, icon("logo"), h("span", "redrive")),
    content,
    h(".group.last", iconButton("theme", "Light or dark", swapTheme), iconButton("help", "Keys", () => help.showModal())),
    help,
  );
}
