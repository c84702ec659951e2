// The events that changed places between a recording and its finding.
// A swap is two moves: the one that went ahead, and the one overtaken. A move is its event in each run, and then the
// event at which each run was left waiting for it.

import { h } from "./dom.js";

const MOVES = [["bad", "ahead", "In the finding, this went ahead"], ["info", "overtaken", "In the finding, this was overtaken"]];

// An event's badges, which are numbered if there are several departures.
export function swapBadges(swaps, side, seq) {
  const badge = ([events, waiting], [tone, word, title], at) => {
    const number = swaps.length > 1 ? ` ${at + 1}` : "";
    if (events[side] === seq) return h(`span.pill.swap.${tone}`, { title }, word + number);
    return waiting[side] === seq && h(`span.pill.swap.${tone}`, { title: "The finding ends with this task still waiting here" }, `left waiting${number}`);
  };
  return swaps.flatMap((swap, at) => swap.map((move, which) => badge(move, MOVES[which], at))).filter(Boolean);
}

// Lists the departures, with a link to each event that they moved.
export function departures(swaps, runs, who, reveal) {
  function link([events]) {
    const side = events.findLastIndex((seq) => seq !== null);
    if (side < 0) return null;
    const [run, seq] = [runs[side], events[side]];
    const { kind, name } = run.shape[run.head(seq)];
    const what = run.head(seq) === seq ? name || kind : `answer to ${name}`;
    const lacking = runs[events.indexOf(null)];
    return [h("button.link", { type: "button", onclick: () => reveal(side, seq) }, `${who(run, seq)}'s ${what}`), lacking && h("span.muted", ` (not in ${lacking.id})`)];
  }
  const line = ([ahead, overtaken]) => h("li", ahead ?? "Another task", overtaken ? [" went ahead of ", overtaken] : " came early, or failed");
  return swaps.length > 0 && h(".notice.info.departures", h("b", "Unlike in the recording:"), h("ol", swaps.map((swap) => line(swap.map(link)))));
}
