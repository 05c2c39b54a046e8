// Charts as plain SVG. A series' `key` is both the field that it reads and the class that colours it.
// Each chart stands beside a table of its numbers, so to a screen reader it is one picture.

import { el } from "../../dom.js";
import { number } from "../format.js";

const MAX_LABELS = 4;
const MAX_COLUMN_PERCENT = 12;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

function svg(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.flat());
  return node;
}

const total = (row, series) => series.reduce((sum, { key }) => sum + row[key], 0);

/** A rectangle for each series that is not zero. `place(start, size)` gets its span in percent of `whole`. */
function stack(row, series, whole, place, label = "") {
  let start = 0;
  return series
    .filter(({ key }) => row[key] > 0)
    .map(({ key, name }) => {
      const size = (100 * row[key]) / whole;
      const title = svg("title", {}, `${label}${name}: ${number(row[key])}`);
      const node = svg("rect", { class: key, ...place(start, size) }, title);
      start += size;
      return node;
    });
}

export const swatch = (key) => el(`i.swatch.${key}`);

export function legend(series) {
  const entries = series.map(({ key, name }) => el("span", {}, swatch(key), name));
  return el("p.legend", {}, entries);
}

/** One horizontal bar, whose full width stands for `whole`. */
export function bar(row, series, whole) {
  const place = (start, size) => ({ x: `${start}%`, width: `${size}%`, height: "100%" });
  return svg("svg", { class: "bar", "aria-hidden": true }, stack(row, series, whole, place));
}

/** The least round number from `value` up whose half is whole too. */
function axisTop(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= value && top % 2 === 0);
}

/** A stacked column for each row, under which stands `labelOf(row)` where there is room. */
export function columns(title, rows, series, labelOf) {
  const top = axisTop(Math.max(...rows.map((row) => total(row, series))));
  const slot = 100 / rows.length;
  const width = Math.min(0.72 * slot, MAX_COLUMN_PERCENT);
  const every = Math.ceil(rows.length / MAX_LABELS);
  const grid = [0, 50, 100].flatMap((y) => [
    svg("line", { x2: "100%", y1: `${y}%`, y2: `${y}%` }),
    svg("text", { x: -6, y: `${y}%`, dy: 4, "text-anchor": "end" }, COMPACT.format(top * (1 - y / 100))),
  ]);
  const drawn = rows.flatMap((row, at) => {
    const middle = (at + 0.5) * slot;
    const across = { x: `${middle - width / 2}%`, width: `${width}%` };
    const place = (start, size) => ({ ...across, y: `${100 - start - size}%`, height: `${size}%` });
    const label = svg("text", { x: `${middle}%`, y: "100%", dy: 17, "text-anchor": "middle" }, labelOf(row));
    return [...stack(row, series, top, place, `${labelOf(row)}, `), ...(at % every === 0 ? [label] : [])];
  });
  return el(
    "figure.columns",
    {},
    el("figcaption", {}, title),
    el("div", {}, svg("svg", { role: "img", "aria-label": `${title}. The table below has the numbers.` }, grid, drawn)),
    legend(series),
  );
}
