// The pieces that pages are made of.

import { get } from "./api.js";
import { fill, h, newId } from "./dom.js";
import { prose, titled } from "./words.js";

export const refresh = () => dispatchEvent(new Event("hashchange"));
export const go = (page) => (location.hash === `#/${page}` ? refresh() : (location.hash = `#/${page}`));
export const link = (page, ...text) => h("a", { href: `#/${page}` }, text);
export const badge = (state, text = state) => h(`span.badge.${state}`, text);
export const failure = (message) => h("p.failure", { role: "alert" }, prose(message));
export const hint = (...text) => h("p.hint", text);
export const notes = (messages) => h("ul.notes", messages.map((message) => h("li", prose(message))));
export const card = (title, ...content) => h("section.card", h("h2", title), content);
export const columns = (...cards) => h("div.columns", cards);
export const facts = (pairs) => h("dl", pairs.filter((pair) => pair && pair[1] != null).map(([name, value]) => [h("dt", name), h("dd", value)]));

export const heading = (title, below, ...actions) =>
  h("div.heading", h("div", h("h1", title), below && hint(below)), h("div.actions", actions));

/** Runs `work`, and shows what goes wrong in `place`. */
export async function attempt(place, work) {
  fill(place);
  try {
    return await work();
  } catch (error) {
    fill(place, failure(error.message));
  }
}

/** Not `disabled` while it works, which would take the keyboard's focus away. */
function whileBusy(element, place, work) {
  return async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await attempt(place(), work);
    element.ariaBusy = null;
  };
}

export function button(text, work, { kind = "plain", confirm: question, label } = {}) {
  const element = h(`button.${kind}`, { type: "button", "aria-label": label }, text);
  const asked = () => (!question || confirm(question)) && work();
  element.onclick = whileBusy(element, () => document.getElementById("notice"), asked);
  return element;
}

export function form(fields, verb, work) {
  const place = h("div");
  const element = h("form", fields, place, h("button.primary", verb));
  element.onsubmit = whileBusy(element, () => place, work);
  return element;
}

export function field(name, input, help) {
  input.id = newId();
  const explained = help && h("small", { id: newId() }, prose(help));
  if (explained) input.setAttribute("aria-describedby", explained.id);
  const label = h("label", { for: input.id }, name);
  return input.type === "checkbox" ? h("div.field.check", input, label, explained) : h("div.field", label, input, explained);
}

/** Each option is a value, or a value and its text. */
export const select = (options, chosen, attributes = {}) =>
  h("select", attributes, options.map((each) => [each].flat()).map(([value, text = value]) => h("option", { value, selected: value === chosen }, text)));

/** `header` is names; one that starts with a space is of numbers. A row's first cell names it. */
export function table(caption, header, rows) {
  const kind = (place) => (header[place].startsWith(" ") ? ".number" : "");
  const line = (row) => h("tr", row.map((cell, place) => (place ? h(`td${kind(place)}`, cell) : h("th", { scope: "row" }, cell))));
  const body = h("tbody", rows.map(line));
  const head = h("thead", h("tr", header.map((name, place) => h(`th${kind(place)}`, { scope: "col" }, name))));
  const element = h("div.wide", { tabindex: 0, role: "region", "aria-label": caption }, h("table", head, body));
  return Object.assign(element, { add: (more) => body.append(...more.map(line)) });
}

/** One of the API's lists, a page at a time. `add` puts items into `holder`. */
export async function paged(url, holder, add, empty) {
  let page = await get(url);
  if (!page.items.length) return empty;
  add(page.items);
  const more = button("Show more", async () => {
    page = await get(`${url}${url.includes("?") ? "&" : "?"}cursor=${encodeURIComponent(page.next)}`);
    add(page.items);
    more.hidden = !page.next;
  });
  more.hidden = !page.next;
  return [holder, more];
}

export function list(url, caption, header, row, empty) {
  const shown = table(caption, header, []);
  return paged(url, shown, (items) => shown.add(items.map(row)), empty);
}

/** Rows of a name, a length and a text. With a negative length among them, bars grow from the middle. */
export function bars(rows, most = Math.max(...rows.map(([, length]) => Math.abs(length)), 1e-12)) {
  const signed = rows.some(([, length]) => length < 0);
  const line = ([name, length, text, kind = length < 0 ? "against" : "for"]) => {
    const width = (Math.abs(length) / most) * (signed ? 50 : 100);
    const style = { width: `${width}%`, marginLeft: `${signed ? 50 - (length < 0) * width : 0}%` };
    return h("li", h("span.name", name), h(signed ? "span.track.signed" : "span.track", h(`span.${kind}`, { style })), h("span.value", text));
  };
  return h("ul.bars", rows.map(line));
}

export const details = (summary, ...content) => h("details", h("summary", summary), content);

export function copyable(text, name) {
  const block = h("pre", { tabindex: 0, role: "region", "aria-label": name }, text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(block);
    await navigator.clipboard?.writeText(text); // there is none over plain HTTP, and the selection is left to copy
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  }, { label: `Copy ${name}` });
  return h("div.copyable", block, copy);
}

async function* filesIn(entry) {
  if (entry.isFile) return yield [entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))];
  const reader = entry.createReader();
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; )
    for (const each of batch) yield* filesIn(each);
}

/** `take` gets pairs of a path and a file. */
export function dropZone(title, help, take, attributes = {}) {
  const input = h("input", { type: "file", ...attributes });
  const zone = h("label.drop", input, h("strong", title), h("span", help));
  input.onchange = () => {
    if (input.files.length) take([...input.files].map((file) => [file.name, file]));
    input.value = "";
  };
  zone.ondragover = (event) => (event.preventDefault(), zone.classList.add("over"));
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = [];
    for (const [entry, file] of items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]))
      if (entry?.isDirectory) for await (const each of filesIn(entry)) found.push(each);
      else found.push([file.name, file]);
    if (found.length) take(found);
  };
  return zone;
}

export const tiles = (pairs) => h("div.tiles", pairs.map(([name, value, below]) => h("div", h("span", titled(name)), h("strong", value), below && h("small", below))));
