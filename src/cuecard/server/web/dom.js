// Building the page from nodes, so that no text is ever read as HTML.

export const byId = (id) => document.getElementById(id);
export const listed = (value) => [value ?? []].flat();
const present = (value) => value != null && value !== false;

/** An element. `tag` may carry classes, as in "p.note"; an attribute that is a function is a listener. */
export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  for (const one of classes) node.classList.add(one);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (present(value)) node.setAttribute(key, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (present(child)) node.append(child);
  return node;
}

export const button = (tag, click, ...children) => el(tag, { type: "button", click }, children);

/** Leave an unchanged text alone, since a screen reader would announce it again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
