// A table that scrolls sideways when it is too wide, and shows on which sides there is more.

import { el } from "../dom.js";
import { t } from "../words.js";

export function scrolling(table) {
  const scroller = el("div", { tabindex: 0, role: "group", "aria-label": t("table"), scroll: mark }, table);
  const frame = el("div.table", {}, scroller);

  function mark() {
    const [inner, outer] = [table.getBoundingClientRect(), scroller.getBoundingClientRect()];
    frame.classList.toggle("more-left", inner.left < outer.left - 1);
    frame.classList.toggle("more-right", inner.right > outer.right + 1);
  }

  const sizes = new ResizeObserver(() => (frame.isConnected ? mark() : sizes.disconnect()));
  sizes.observe(scroller);
  return frame;
}
