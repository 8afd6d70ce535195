// The cluster, the keys and the audit trail.

import { call, get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { jobList } from "./jobs.js";
import { button, card, copyable, field, form, heading, hint, link, list, refresh, select, table, tiles } from "./parts.js";
import { bytes, count, when } from "./words.js";

const REFRESH_MS = 2000;

async function cluster() {
  const { workers, jobs } = await get("cluster");
  const memory = (each) => bytes(each.memory_bytes) + (each.memory_limit_bytes ? ` of ${bytes(each.memory_limit_bytes)}` : "");
  return [
    tiles([["workers", workers.length], ["running jobs", count(jobs.running)], ["queued jobs", count(jobs.queued)]]),
    card("Workers", table("List of workers", ["Name", " Threads", " Tasks", " Memory"], workers.map((each) => [each.name, each.threads, each.tasks, memory(each)]))),
    card("Running", await jobList("state=running", "Nothing is running.")),
    card("Queued", await jobList("state=queued", "Nothing is waiting.")),
  ];
}

export async function clusterPage(signal) {
  const shown = h("div", await cluster());
  const update = async () => shown.contains(document.activeElement) || fill(shown, await cluster().catch((error) => hint(error.message)));
  const timer = setInterval(update, REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return [heading("Cluster"), shown];
}

export async function keysPage() {
  const revoke = (key) => button("Revoke", async () => (await call("DELETE", path`keys/${key.id}`), refresh()), {
    label: `Revoke ${key.name || key.id}`, confirm: "Whatever uses this key will stop working at once.",
  });
  const row = (key) => [key.name || "(no name)", key.role, h("code", key.id), when(key.created_at), revoke(key)];
  const keys = () => list("keys", "Keys", ["Name", "Role", "Id", "Made", "Action"], row, hint("There is only the server's own admin key."));
  const [name, role, made, listed] = [h("input"), select(["predict", "write", "admin"]), h("div", { role: "status" }), h("div.card", await keys())];
  async function create() {
    const { key } = await call("POST", "keys", { json: { name: name.value, role: role.value } });
    fill(made, hint("Copy it now. It will not be shown again."), copyable(key, "the new key"));
    fill(listed, await keys());
  }
  const fields = h("div.fields", field("Name", name, "Who or what it is for."), field("Role", role, "`write` adds datasets and jobs. `admin` adds promotion, keys and the audit trail."));
  return [heading("Keys"), card("A new key", form(fields, "Make the key", create), made), listed];
}

export async function auditPage() {
  const names = new Map((await get("keys?limit=1000")).items.map((key) => [key.id, key.name]));
  const about = (entry) => [
    entry.model && link(path`models/${entry.model}` + (entry.version ? `@${entry.version}` : ""), entry.model, entry.version && `@${entry.version}`),
    entry.dataset && link(path`datasets/${entry.dataset}`, `dataset ${entry.dataset.slice(0, 6)}`),
    entry.job && link(path`jobs/${entry.job}`, `job ${entry.job.slice(0, 6)}`),
    entry.target,
  ].filter(Boolean).map((each) => [each, " "]);
  const row = (entry) => [when(entry.created_at), names.get(entry.key) || entry.key, h("code", entry.action), about(entry), entry.status, count(entry.count)];
  const entries = (query) => list(`audit?limit=50${query}`, "Audit trail", ["When", "Key", "Action", "On", " Status", " Answers"], row, hint("There are no such entries."));
  const filters = { key: select([["", "Any"], "admin", ...[...names].map(([id, name]) => [id, name || id])]), model: h("input") };
  const listed = h("div.card", await entries(""));
  const filter = async () => fill(listed, await entries(path`&key=${filters.key.value}&model=${filters.model.value.trim()}`));
  return [heading("Audit trail", "Who did what, the newest first. It holds no patient's values."), h("div.card.inline", form([field("Key", filters.key), field("Model", filters.model)], "Filter", filter)), listed];
}
