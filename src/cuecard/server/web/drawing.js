// Redrawing only what has changed, so that what is unfolded, selected or focused stays so.

import { byId, el } from "./dom.js";

const drawn = new WeakMap(); // by node, the data that it shows
const unfolded = new Map(); // by key, what the reader last chose

/** Whether the node shows other data than this, which it is then taken to show. */
function isStale(node, data) {
  const text = JSON.stringify(data);
  if (drawn.get(node) === text) return false;
  drawn.set(node, text);
  return true;
}

export function draw(id, data, render = (text) => text) {
  if (isStale(byId(id), data)) byId(id).replaceChildren(...el("div", {}, render(data)).childNodes);
}

/** Draw one node for each `[key, data]`, and leave alone those whose data is the same. */
export function drawRows(id, rows, render) {
  const panel = byId(id);
  const old = new Map([...panel.children].map((node) => [node.dataset.key, node]));
  const focused = [...panel.children].find((node) => node.contains(document.activeElement));
  const nodes = rows.map(([key, data]) => {
    const known = old.get(String(key));
    if (known && !isStale(known, data)) return known;
    const node = render(data, key);
    node.dataset.key = key;
    drawn.set(node, JSON.stringify(data));
    return node;
  });
  for (const node of old.values()) if (!nodes.includes(node)) node.remove();
  nodes.forEach((node, at) => {
    if (panel.children[at] !== node) panel.insertBefore(node, panel.children[at] ?? null);
  });
  if (focused && !focused.isConnected) {
    const successor = nodes.find((node) => node.dataset.key === focused.dataset.key);
    successor?.querySelector("summary")?.focus({ preventScroll: true });
  }
}

/** A `details` that is as the reader left the last one with this key. `content` is called when it first opens. */
export function fold(key, summary, content, openAtFirst = false) {
  const node = el("details", { open: unfolded.get(key) ?? openAtFirst }, summary);
  const fill = () => {
    if (node.children.length === 1) node.append(el("div", {}, content()));
  };
  summary.addEventListener("click", () => unfolded.set(key, !node.open));
  summary.addEventListener("click", fill);
  if (node.open) fill();
  return node;
}
