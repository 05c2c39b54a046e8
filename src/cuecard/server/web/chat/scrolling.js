// The view follows the end of the conversation, until the customer scrolls back to read. Then nothing moves it.

import { byId } from "../dom.js";

const SLACK_PIXELS = 4;
const CONTEXT_PIXELS = 96; // room above a widget for its question

const scroller = byId("scroller");
let following = true;
let keptInView = null;
let last = { top: 0, height: 0 };

const end = () => scroller.scrollHeight - scroller.clientHeight;
const note = () => (last = { top: scroller.scrollTop, height: scroller.scrollHeight });

function limit() {
  if (!keptInView?.checkVisibility()) return end();
  const top = keptInView.getBoundingClientRect().top - scroller.getBoundingClientRect().top + scroller.scrollTop;
  return Math.min(end(), top - CONTEXT_PIXELS);
}

function keepUp() {
  if (following) scroller.scrollTop = Math.max(limit(), scroller.scrollTop);
  note();
}

scroller.onscroll = () => {
  if (scroller.scrollHeight !== last.height) return; // the content has moved, and `keepUp` is yet to run
  if (scroller.scrollTop >= end() - SLACK_PIXELS) following = true;
  else if (scroller.scrollTop < last.top) following = false;
  note();
};

const observer = new ResizeObserver(keepUp);
observer.observe(scroller);
observer.observe(scroller.firstElementChild);

/** Follow no further than leaves the top of `node` in view, as for a form that is taller than the screen. */
export function keepInView(node) {
  keptInView = node;
  if (following) scroller.scrollTop = limit();
  note();
}

/** Go to the end and follow it again, as after sending. */
export function follow() {
  following = true;
  requestAnimationFrame(keepUp);
}
