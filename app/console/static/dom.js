// Building elements. Nothing here parses markup, so a name from the data can only ever be text.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** h("p.note", {title: "..."}, "text", child). Attributes named on... are listeners, and `style` is an object. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(rest));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

let made = 0;
export const newId = () => `id-${made++}`;
