// Signing in, and the page for each address.

import { may, role, signIn, signOut } from "./api.js";
import { datasetPage, datasetsPage } from "./datasets.js";
import { fill, h } from "./dom.js";
import { jobPage, jobsPage, newJobPage } from "./jobs.js";
import { modelPage, modelsPage } from "./models.js";
import { auditPage, clusterPage, keysPage } from "./operations.js";
import { button, failure, field, form, heading, hint, refresh } from "./parts.js";
import { tryPage } from "./trying.js";
import { prose, titled } from "./words.js";

// The role that a section needs, and its pages by how many parts follow its name. A page is given those parts, and
// then a signal that is aborted when the person leaves it.
const SECTIONS = new Map([
  ["datasets", ["write", datasetsPage, datasetPage, newJobPage]],
  ["jobs", ["write", jobsPage, jobPage]],
  ["models", ["predict", modelsPage, modelPage, tryPage]],
  ["cluster", ["write", clusterPage]],
  ["keys", ["admin", keysPage]],
  ["audit", ["admin", auditPage]],
]);

function signInPage() {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const enter = async () => (await signIn(key.value).catch((error) => Promise.reject(error.message.includes("Bearer") ? new Error("That is not a valid key.") : error)), refresh());
  const help = "The server printed its admin key at its first start, and saved it as `admin.key` in its data folder, `~/.microtome`.";
  return h("div.card.narrow", h("h1", "Sign in"), form(field("API key", key), "Sign in", enter), hint(prose(help)));
}

async function pageAt(section, parts, signal) {
  const page = SECTIONS.get(section)?.[1 + parts.length];
  try {
    if (!role()) return signInPage();
    if (!page) throw new Error("There is no such page.");
    return await page(...parts.map(decodeURIComponent), signal);
  } catch (error) {
    return [heading("This cannot be shown"), failure(error.message)];
  }
}

let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const allowed = [...SECTIONS.keys()].filter((name) => may(SECTIONS.get(name)[0]));
  const [section = allowed[0], ...parts] = location.hash.split("/").slice(1).filter(Boolean);
  const tabs = allowed.map((name) => h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, titled(name)));
  const main = document.querySelector("main");
  main.ariaBusy = "true";
  const page = await pageAt(section, parts, signal);
  if (signal.aborted) return;
  fill(document.querySelector("header nav"), tabs, role() && button("Sign out", signOut, { kind: "quiet" }));
  fill(main, h("div", { id: "notice" }), page).ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · Microtome`;
  (main.querySelector(".narrow input") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
show();
