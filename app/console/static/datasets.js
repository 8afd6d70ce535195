// The list of datasets with its drop zone, and a dataset's page.

import { call, get, jobKinds, openapi, path, request, upload } from "./api.js";
import { fill, h } from "./dom.js";
import { attempt, badge, bars, button, card, columns, details, dropZone, failure, field, go, heading, hint, link, list, notes, paged, refresh, select, table } from "./parts.js";
import { count, percent, titled, when } from "./words.js";

const LABEL_NAME = /^(label|target|outcome|diagnosis|class(ification)?|status|result)$/i;
const MOST_BARS = 20;
const MOST_COLUMNS = 300;
const MOST_ROW_COLUMNS = 40;

/** Only what a form starts with. */
export function likelyLabel(dataset) {
  const few = dataset.columns.filter((column) => Object.keys(column.values ?? {}).length > 1);
  const fewest = few.filter((column) => Object.keys(column.values).length <= MOST_BARS);
  return (few.find((column) => LABEL_NAME.test(column.name)) ?? fewest.at(-1) ?? few.at(-1))?.name;
}

export const picture = (dataset, file) => path`datasets/${dataset}/image?file=${file}`;
export const thumbnail = (dataset, file) => h("img", { src: `v1/${picture(dataset, file)}&side=240`, alt: "", loading: "lazy" });

async function uploader() {
  const { properties } = (await openapi()).paths["/v1/datasets"].post.requestBody.content["multipart/form-data"].schema;
  const inputs = Object.keys(properties).filter((name) => !["file", "path"].includes(name)).map((name) => h("input", { name }));
  const options = details("How to read it", h("div.fields", inputs.map((input) => field(titled(input.name), input, properties[input.name].description))));
  const status = h("div");
  async function send(files) {
    const dataset = await attempt(status, () => {
      const body = new FormData();
      for (const input of inputs) if (input.value) body.append(input.name, input.value);
      for (const [name, file] of files) body.append("file", file, name);
      const [bar, stage] = [h("progress", { value: 0, "aria-label": "Upload" }), hint("Uploading…")];
      fill(status, h("div", { role: "status" }, bar, stage));
      return upload("datasets", body, (share) => {
        if (share < 1) return (bar.value = share);
        bar.removeAttribute("value");
        stage.textContent = "Reading…";
      });
    });
    if (!dataset) status.append(button("Try again", () => send(files)));
    else if (status.isConnected) go(path`datasets/${dataset.id}`);
  }
  const zone = dropZone("Drop a file here, or choose one", "A table (CSV, Excel, Parquet, ARFF), or images: loose, as a folder or in a ZIP.", send, { multiple: true });
  return { element: [zone, status, options], send };
}

export async function datasetsPage() {
  const { element, send } = await uploader();
  const sample = (text, name, kind) => button(text, async () => send([[name, await (await request("GET", `samples/${name}`)).blob()]]), { kind });
  const empty = h(
    "div.empty",
    h("p", "There is nothing here yet. To look around, start with a sample: 569 breast biopsies measured at the University of Wisconsin, or some drawn tiles."),
    h("div.actions", sample("Use the sample table", "breast-cancer.csv", "primary"), sample("Use the sample images", "tiles.zip")),
  );
  const row = (each) => [link(path`datasets/${each.id}`, each.name), each.kind ?? badge(each.state), count(each.rows), count(each.columns?.length), when(each.created_at)];
  const listed = await list("datasets?limit=50", "Datasets", ["Name", "Kind", " Rows", " Columns", "Added"], row, empty);
  return [heading("Datasets"), element, h("div.card", listed)];
}

function balance(counts) {
  const all = Object.entries(counts).sort(([, a], [, b]) => b - a);
  const total = all.reduce((sum, [, rows]) => sum + rows, 0);
  const shown = all.slice(0, MOST_BARS).map(([name, rows]) => [name, rows, `${count(rows)} · ${percent(rows / total)}`]);
  return [bars(shown), all.length > MOST_BARS && hint(`And ${all.length - MOST_BARS} more.`)];
}

async function ofTable(dataset, findings) {
  const counted = new Map(dataset.columns.filter((each) => each.values).map((each) => [each.name, each.values]));
  const [label, shown] = [select([...counted.keys()], likelyLabel(dataset)), h("div")];
  label.onchange = () => fill(shown, balance(counted.get(label.value)));
  if (counted.size) label.onchange();
  const described = dataset.columns.slice(0, MOST_COLUMNS).map((each) => [each.name, each.type, each.missing ? `${count(each.missing)} · ${percent(each.missing / dataset.rows)}` : "0"]);
  const names = dataset.columns.slice(0, MOST_ROW_COLUMNS).map((each) => each.name);
  const rows = (await get(path`datasets/${dataset.id}/rows?limit=8`)).items.map((record, row) => [row, ...names.map((name) => record[name])]);
  return [
    columns(
      card("Columns", h("div.tall", table("List of columns", ["Name", "Type", " Missing"], described)), dataset.columns.length > MOST_COLUMNS && hint(`The first ${MOST_COLUMNS}.`)),
      h("div", findings, counted.size > 0 && card("Class balance", field("Of the column", label), shown)),
    ),
    card("First rows", h("div.records", table("Records", ["Row", ...names], rows))),
  ];
}

async function ofImages(dataset, findings) {
  const gallery = h("div.gallery");
  const figure = (each) => h("figure", thumbnail(dataset.id, each.file), h("figcaption", h("b", each.label), h("span", each.file)));
  const classes = Object.keys(dataset.classes).length ? balance(dataset.classes) : hint("The images have no labels.");
  const pictures = await paged(path`datasets/${dataset.id}/rows?limit=21`, gallery, (items) => gallery.append(...items.map(figure)));
  return [columns(card("Class balance", classes), findings), card("Images", pictures)];
}

export async function datasetPage(id, signal) {
  const dataset = await get(path`datasets/${id}`);
  const remove = button("Delete", async () => (await call("DELETE", path`datasets/${id}?cascade=true`), go("datasets")), {
    confirm: "Delete this dataset, with those made from it, and cancel their jobs? Models stay.",
  });
  if (dataset.state === "reading") {
    get(path`datasets/${id}?wait=30`).then(() => signal.aborted || refresh());
    return [heading(dataset.name, "It is being read.", remove), h("progress", { "aria-label": "Reading" })];
  }
  if (dataset.error) return [heading(dataset.name, null, remove), failure(dataset.error.detail)];
  const isTable = dataset.kind === "table";
  const size = isTable ? `${count(dataset.rows)} rows and ${count(dataset.columns.length)} columns` : `${count(dataset.rows)} images of ${count(dataset.groups)} known patients`;
  const kinds = [...(await jobKinds()).keys()].sort((a, b) => (b === "train") - (a === "train"));
  const starts = kinds.map((kind) => h(`a.${kind === "train" ? "primary" : "plain"}`, { href: path`#/datasets/${id}/${kind}` }, titled(kind)));
  const findings = card("Findings", dataset.findings.length ? notes(dataset.findings.map((each) => each.message)) : hint("Nothing stands out."));
  const below = [size, dataset.parent && [", made from ", link(path`datasets/${dataset.parent}`, "another dataset")], ". ", h("a", { href: path`v1/datasets/${id}/data` }, "Download as CSV")];
  return [heading(dataset.name, below, remove), h("nav.actions.starts", { "aria-label": "Start a job" }, starts), await (isTable ? ofTable : ofImages)(dataset, findings)];
}
