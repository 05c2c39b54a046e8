// Replies and notes on their way. Each is sent again under its id until the server answers, so it arrives once.
// Its `state` is "sending", "retrying", "stored" until its action is shown, or "refused" with a `reason`.

import { newId } from "../../chat/api.js";
import { explained, isFinal, post } from "../api.js";
import { keep, kept } from "../kept.js";
import { nextPoll } from "../polling.js";

const ROUTES = { reply: "reply", note: "notes" };

const listeners = [];
const flushing = new Set();
let entries = kept("outbox") ?? [];

const isUnderWay = ({ state }) => state === "sending" || state === "retrying";

function changed() {
  keep("outbox", entries);
  for (const listener of listeners) listener();
}

/** One at a time for each conversation, so that they keep their order. */
async function flush(conversation) {
  if (flushing.has(conversation)) return;
  flushing.add(conversation);
  const next = () => outbox.of(conversation).find(isUnderWay);
  for (let entry = next(); entry; entry = next()) {
    try {
      await post(conversation, ROUTES[entry.kind], { id: entry.id, text: entry.text });
      entry.state = "stored";
    } catch (error) {
      entry.state = isFinal(error) ? "refused" : "retrying";
      entry.reason = explained(error);
    }
    changed();
    if (entry.state === "retrying") await nextPoll();
  }
  flushing.delete(conversation);
}

function removeWhere(test) {
  entries = entries.filter((entry) => !test(entry));
  changed();
}

export const outbox = {
  of: (id) => entries.filter(({ conversation }) => conversation === id),
  hasUnsent: () => entries.some(({ state }) => state !== "stored"),
  isSendingReply: (id) => outbox.of(id).some((entry) => entry.kind === "reply" && isUnderWay(entry)),
  onChange: (listener) => listeners.push(listener),
  remove: (id) => removeWhere((entry) => entry.id === id),
  removeStored: () => removeWhere(({ state }) => state === "stored"),

  add(conversation, kind, text) {
    entries.push({ id: newId(), conversation, kind, text, state: "sending" });
    changed();
    flush(conversation);
  },

  sendAgain(entry) {
    entry.state = "sending";
    changed();
    flush(entry.conversation);
  },

  /** Go on with what a reload interrupted. */
  resume() {
    for (const { conversation } of entries) flush(conversation);
  },

  /** The conversations with something that the server has refused. */
  refusedIn: () => [...new Set(entries.filter(({ state }) => state === "refused").map((one) => one.conversation))],
};

addEventListener("beforeunload", (event) => entries.some(isUnderWay) && event.preventDefault());
