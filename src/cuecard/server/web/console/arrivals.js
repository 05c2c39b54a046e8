// Saying that someone is waiting: in the tab's title, beside "Inbox", and in a notice when they arrive.

import { button, byId, el, setText } from "../dom.js";
import { counted, customerName, isUnanswered } from "./format.js";

const notice = byId("arrival");
let known = null; // the stays in the queue that the last poll listed
let knownCount = 0;
let announced = null;

/** A conversation that comes back into the queue is a new arrival. */
const stay = ({ id, since }) => `${id} ${since}`;

function dismiss() {
  announced = null;
  notice.replaceChildren();
}

function show(text, link) {
  notice.replaceChildren(el("p", {}, text), link ?? "", button("button", dismiss, "Dismiss"));
}

/** `waiting` is that view of the inbox, which lists only the front of a very long queue. */
export function announceArrivals({ conversations, waiting }) {
  const stays = new Set(conversations.map(stay));
  const isWhole = waiting === conversations.length;
  if (waiting === 0 || (announced && !stays.has(announced))) dismiss();
  const newest = known && conversations.findLast((one) => !known.has(stay(one)));
  if (newest && isWhole && knownCount === known.size) {
    const text = [el("bdi", {}, customerName(newest)), " is waiting", newest.reason && `: ${newest.reason}`];
    show(text, el("a", { href: `#inbox/${newest.id}`, click: () => setTimeout(dismiss) }, "Open"));
    announced = stay(newest);
  } else if (known && waiting > knownCount) {
    show(`The queue has grown to ${counted(waiting, "conversation")}.`);
    announced = null;
  }
  known = stays;
  knownCount = waiting;
}

/** How many are in the queue, and how many of the operator's own customers have the last word. */
export function showCounts({ waiting }, mine) {
  setText(byId("badge"), String(waiting));
  byId("badge").hidden = waiting === 0;
  const unanswered = mine.conversations.filter(isUnanswered).length;
  const counts = [waiting && `(${waiting}) Waiting`, unanswered && `(${unanswered}) To answer`];
  const names = new Set(["Console", byId("title").textContent]); // a served agent has no title of its own
  document.title = [...counts, ...names].filter(Boolean).join(" · ");
}
