// The rows that a person should look at: those that cleaning removed, or a model's surest mistakes.

import { call, get, path, request } from "./api.js";
import { picture, thumbnail } from "./datasets.js";
import { h } from "./dom.js";
import { badge, button, card, hint, table } from "./parts.js";
import { percent } from "./words.js";

const MOST_COLUMNS = 40;
const verdict = (item) => (item.kept ? badge("queued", "flagged") : badge("failed", "removed"));

function records(items, header, cells) {
  const names = Object.keys(items[0].record).slice(0, MOST_COLUMNS);
  const rows = items.map((item) => [item.row, ...cells(item), ...names.map((name) => item.record[name])]);
  return h("div.records.tall", table("Rows to review", ["Row", ...header, ...names], rows));
}

const figure = (dataset, item, caption) => h("figure", thumbnail(dataset, item.file), h("figcaption", caption, h("span", item.file)));

export async function cleaned(job) {
  const { dataset, items } = await get(path`jobs/${job.id}/review?limit=100`);
  if (!items.length) return card("Removed and flagged", hint("Nothing was removed or flagged."));
  const shown = items[0].record
    ? records(items, ["Verdict", "Why"], (item) => [verdict(item), h("span.reason", item.reason)])
    : h("div.gallery", items.map((item) => figure(dataset, item, [verdict(item), h("span", item.reason)])));
  return card("Removed and flagged", hint("The removed first, and at most 100. Rows count from 0, and ", h("code", "rows.csv"), " has them all."), shown);
}

async function withHeatMaps(dataset, ref, items, figures) {
  for (const [place, item] of items.entries()) {
    const body = await (await request("GET", picture(dataset, item.file))).blob();
    const [answer] = (await call("POST", path`models/${ref}/explain?class=${item.predicted}`, { body })).predictions;
    Object.assign(figures[place].firstChild, { src: `data:image/png;base64,${answer.explanation.heatmap.png}`, alt: `What speaks for ${item.predicted}` });
  }
}

export async function mistakes(job) {
  const { dataset, items } = await get(path`jobs/${job.id}/review?limit=12`);
  if (!items.length) return null;
  const about = hint("The wrong answers that gave the truth the least probability. Check their labels.");
  if (items[0].record) return card("Worst mistakes", about, records(items, ["Truth", "Answer", " Probability of the truth"], (item) => [item.truth, item.predicted, percent(item.probability_of_truth)]));
  const figures = items.map((item) => figure(dataset, item, h("b", item.truth, ", taken for ", item.predicted)));
  const { slides, bands } = await get(path`datasets/${dataset}`);
  const heat = () => withHeatMaps(dataset, `${job.result.model}@${job.result.version}`, items, figures);
  return card(
    "Worst mistakes", about, h("div.gallery", figures),
    !slides && bands === 3 && [button("Show heat maps", heat), hint("They show what speaks for the wrong class, to the model that is served.")],
  );
}
