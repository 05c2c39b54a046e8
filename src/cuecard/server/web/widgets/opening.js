// Where the view and the keyboard go when a widget appears.

const QUESTION_PIXELS = 96; // room above a widget for its question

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

  // `scrollIntoView` would also scroll a page that has the chat in a frame.
  const scroller = widget.closest("#scroller");
  const start = widget.querySelector(".reason:not([hidden])")?.parentElement ?? control?.closest(".entry") ?? widget;
  const above = scroller?.getBoundingClientRect().top + QUESTION_PIXELS - start.getBoundingClientRect().top;
  if (above > 0) scroller.scrollTop -= above;
}
