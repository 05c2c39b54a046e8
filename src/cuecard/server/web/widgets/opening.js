// Where the view and the keyboard go when a widget appears.

import { follow, keepInView } from "../chat/scrolling.js";

/** Once the widget is on the screen, show its first refused entry, or the one that was being filled in, or its top. */
export function openAtStart(widget) {
  const sizes = new ResizeObserver(() => {
    if (widget.isConnected && !widget.offsetHeight) return; // it is still hidden
    sizes.disconnect();
    if (widget.isConnected) requestAnimationFrame(() => open(widget));
  });
  sizes.observe(widget);
}

function open(widget) {
  const control = widget.querySelector("[aria-invalid]") ?? widget.querySelector("[data-resume]");
  const isTyping = document.activeElement.matches("textarea") && document.activeElement.value;
  if (control && document.hasFocus() && !isTyping) control.focus({ preventScroll: true });

  const reason = widget.querySelector(".reason:not([hidden], :empty)");
  if (reason) follow(); // even if the customer has scrolled back meanwhile
  keepInView(reason?.parentElement ?? control?.closest(".entry") ?? widget);
}
