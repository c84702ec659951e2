// Whether the record verifies.

import { h, icon } from "./dom.js";
import { isExported } from "./source.js";

export function proofPill({ tone, title, text }) {
  return h(`a.pill.${tone}`, { href: "#view=story", title: text }, icon("shield"), title);
}

export function proofCard({ tone, headline, text }) {
  const caveat = "This was checked when the page was made. A page can be edited, so for proof ask for the run's bundle.";
  return h(`.notice.proof.${tone}`, icon("shield"), h("div", h("b", headline), h("p.value", text), isExported && h("p", caveat)));
}
