// Building elements. A string always becomes a text node, so recorded text can never be markup.

// `h("a.chip.bad", { href, onclick }, "text", child)`. False and null are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

const ICONS = {
  logo: "M8 3.5v9L2 8zM14 3.5v9L8 8z",
  play: "M5 3v10l8-5z",
  pause: "M5.5 3v10M10.5 3v10",
  back: "M4 3.5v9M12 3.5v9L6 8z",
  next: "M12 3.5v9M4 3.5v9L10 8z",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2 4v8M14 4v8M5 8h6M6.5 6l-2 2 2 2M9.5 6l2 2-2 2",
  link: "M6.5 9.5l3-3M7 4.5l1-1a2.8 2.8 0 014.5 4.5l-1 1M9 11.5l-1 1A2.8 2.8 0 013.5 8l1-1",
  copy: "M6 6h7v7H6zM3 10V3h7",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 2v12M8 5h5M8 8h6M8 11h5",
  help: "M6 6a2 2 0 113 1.7c-.7.4-1 .8-1 1.6M8 12v.1",
  check: "M3.5 8.5l3 3 6-7",
  warning: "M8 2.5l6 10.5H2zM8 6.5v3M8 11.3v.1",
  shield: "M8 2l5 2v4c0 3-2 5-5 6-3-1-5-3-5-6V4z",
  model: "M8 2l1.5 4.5L14 8l-4.5 1.5L8 14l-1.5-4.5L2 8l4.5-1.5z",
  eye: "M1.5 8S4 3.5 8 3.5 14.5 8 14.5 8 12 12.5 8 12.5 1.5 8 1.5 8zM8 6.5a1.5 1.5 0 100 3 1.5 1.5 0 000-3z",
  bolt: "M9 2L4 9h4l-1 5 5-7H8z",
  person: "M8 3a2.3 2.3 0 100 4.6A2.3 2.3 0 008 3zM3.5 13c.5-2 2-3 4.5-3s4 1 4.5 3",
  speech: "M2.5 3.5h11v7.5H7l-3 2.5V11H2.5z",
  flag: "M4 14V2.5M4 3h8l-2 3 2 3H4",
  out: "M3 8h10M9.5 4.5L13 8l-3.5 3.5",
  in: "M13 8H3M6.5 4.5L3 8l3.5 3.5",
  dot: "M8 7a1 1 0 100 2 1 1 0 000-2z",
  step: "M6 3H4v10h2M10 3h2v10h-2",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon ${name}-icon`);
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function iconButton(name, label, onclick) {
  return h("button.square", { type: "button", title: label, "aria-label": label, onclick }, icon(name));
}

export function copyButton(name, label, text) {
  const button = iconButton(name, label, async () => {
    await navigator.clipboard.writeText(text());
    fill(button, icon("check"));
    setTimeout(() => fill(button, icon(name)), 1200);
  });
  return button;
}

// A row of buttons of which one is pressed. `options` has [value, label] pairs.
export function choice(selector, label, options, chosen, onchoice) {
  const press = (value) => buttons.forEach((each, at) => each.setAttribute("aria-pressed", options[at][0] === value));
  const buttons = options.map(([value, text]) =>
    h("button", { type: "button", onclick: () => (press(value), onchoice(value)) }, text),
  );
  press(chosen);
  return Object.assign(h(selector, { role: "group", "aria-label": label }, buttons), { press });
}

export function searchBox(label, onsearch, value = "") {
  let timer;
  const input = h("input.search", { type: "search", placeholder: label, "aria-label": label, value, spellcheck: "false" });
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => onsearch(input.value), 150);
  });
  return input;
}

export const problem = (error) => h(".notice.bad", { role: "alert" }, icon("warning"), h("span", error.message ?? error));

// Runs `work` one at a time, and of the calls that came meanwhile only the last, after a pause in ms.
export function latest(work, pause = 0) {
  let waiting = null;
  let isBusy = false;
  return async (...args) => {
    waiting = args;
    if (isBusy) return;
    isBusy = true;
    try {
      while (waiting) {
        const taken = waiting;
        waiting = null;
        await work(...taken);
        if (pause) await new Promise((done) => setTimeout(done, pause));
      }
    } finally {
      isBusy = false;
    }
  };
}

export function oncePerFrame(work) {
  let frame = 0;
  return () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      work();
    });
  };
}
