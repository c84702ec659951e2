// Opens the page that the address names.

import { comparePage } from "./compare-page.js";
import { h, problem } from "./dom.js";
import { evalPage } from "./eval-page.js";
import { header } from "./header.js";
import { address, fragment, query } from "./route.js";
import { runPage } from "./run-page.js";
import { runsPage } from "./runs-page.js";
import { api, exported, isExported, served } from "./source.js";

async function open() {
  if (isExported) return runPage(exported, false);
  const settings = await api("settings");
  if (query.has("eval")) return evalPage();
  if (query.has("with")) return comparePage();
  if (query.has("run")) return runPage(served(query.get("run")), settings.allowRun);
  // An event of no named run is one of the last run.
  const toEvent = async () => {
    const [last] = (await api("runs", { limit: 1 })).runs;
    location.replace(address({ run: last?.id ?? "last" }, Object.fromEntries(fragment())));
  };
  if (fragment().has("seq")) return toEvent();
  addEventListener("hashchange", toEvent);
  return runsPage(settings);
}

open().catch((error) => document.body.replaceChildren(header("Trouble"), h("main.sheet", problem(error))));
