// A table of figures, which scrolls sideways where the screen is narrow.

import { el } from "../../dom.js";

/** Each column is `[heading, cell(row)]`, and the first names its row. */
export function table(label, rows, columns) {
  const [[, name], ...figures] = columns;
  const headings = columns.map(([heading]) => el("th", { scope: "col" }, heading));
  const line = (row) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, name(row)),
      figures.map(([, cell]) => el("td", {}, cell(row))),
    );
  const content = el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows.map(line)));
  return el("div.numbers", { role: "group", "aria-label": label, tabindex: 0 }, content);
}
