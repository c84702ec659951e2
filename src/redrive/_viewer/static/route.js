// Addresses. The query says which page this is, and the fragment where in it.

export const query = new URLSearchParams(location.search);
export const fragment = () => new URLSearchParams(location.hash.slice(1));

const present = (fields) => Object.entries(fields).filter(([, value]) => value != null && value !== "");

export function address(fields = {}, place = {}) {
  const hash = String(new URLSearchParams(present(place)));
  return `?${new URLSearchParams(present({ token: query.get("token"), ...fields }))}${hash && `#${hash}`}`;
}

export function seqInFragment() {
  const given = fragment().get("seq");
  return /^\d+$/.test(given) ? Number(given) : null;
}

let timer;

// Browsers limit how often the address may change, so it follows once the cursor rests.
export function remember(place) {
  clearTimeout(timer);
  // A link changes the address some time before `hashchange` says so, and must not be written over.
  const before = location.hash;
  timer = setTimeout(() => location.hash === before && history.replaceState(null, "", `#${new URLSearchParams(present(place))}`), 120);
}

addEventListener("hashchange", () => clearTimeout(timer));
