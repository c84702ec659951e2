// Where answers come from: the server, or the elements of an exported page.

import { query } from "./route.js";

export const isExported = document.getElementById("kept-outline") !== null;

export async function api(path, fields = {}, body = undefined) {
  const options = { headers: { Authorization: `Bearer ${query.get("token")}` } };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  const response = await fetch(`api/${path}?${new URLSearchParams(fields)}`, options).catch(() => {
    throw new Error("The viewer's server does not answer. Start it again with: redrive ui");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const served = (run) => ({
  ref: run,
  ask: (name, number = 0) => api(`run/${name}`, { run, number }),
  search: (text) => api("search", { run, text }),
});

const parsed = new Map();

function kept(id) {
  if (!parsed.has(id)) parsed.set(id, JSON.parse(document.getElementById(`kept-${id}`).textContent));
  return parsed.get(id);
}

const blockOf = (seq) => Math.floor(seq / kept("outline")[0].block);

function keptEvent(seq) {
  const found = kept(`event-${blockOf(seq)}`)[seq];
  if (!Array.isArray(found)) return found;
  return JSON.parse(found.flatMap(([from, to]) => kept("pieces").slice(from, to)).join("},"));
}

function holds(value, wanted) {
  if (typeof value === "string") return value.toLowerCase().includes(wanted);
  if (value?.fields?.map) return value.fields.some(([, each]) => holds(each, wanted));
  return typeof value === "object" && value !== null && Object.values(value).some((each) => holds(each, wanted));
}

// As the server does it: what was sent counts for the call, and what came back for its result.
function searchKept(text) {
  const [wanted, { back, shape, shapes }] = [text.toLowerCase(), kept("outline")[0]];
  return [...shape.keys()].filter((seq) => {
    const [kind] = shapes[shape[seq]];
    if (kind === "chunk") return false;
    const { fields, input, output, error, chunks, http, model } = keptEvent(kind === "result" ? seq - back[seq] : seq);
    const sent = [fields.name, fields.text, fields.tags, input, http?.url, http?.request, model?.messages.map((each) => each.parts)];
    const answered = [output, error?.value, chunks, http?.response, model?.text];
    return holds(kind === "call" ? sent : kind === "result" ? answered : [sent, answered], wanted);
  });
}

export const exported = {
  async ask(name, number = 0) {
    if (name === "event") return keptEvent(number);
    return name === "lines" ? kept(`lines-${number}`) : kept(name)[number];
  },
  search: async (text) => searchKept(text),
};
