// The inputs whose actions have not come back. Each is saved by itself, so that tabs never overwrite each other's.

import { forget, load, loadAll, save, watch } from "../saved.js";

const PREFIX = "outbox/";

export const outbox = {
  /** Oldest first. */
  list: () => loadAll(PREFIX).sort((one, other) => one.sentAt - other.sentAt),

  add(input) {
    const sentAt = Math.max(Date.now(), (outbox.list().at(-1)?.sentAt ?? 0) + 1); // later than all others
    if (!load(PREFIX + input.id)) save(PREFIX + input.id, { ...input, sentAt }, input.isPrivate);
  },

  /** The server has it, and the bot has yet to take it up. */
  markStored(id) {
    const input = load(PREFIX + id);
    if (input) save(PREFIX + id, { ...input, stored: true }, input.isPrivate);
  },

  /** Gives the input, if it was still there. */
  remove(id) {
    const input = load(PREFIX + id);
    forget(PREFIX + id);
    return input;
  },

  /** Gives all that were there. */
  clear: () => outbox.list().map(({ id }) => outbox.remove(id)),

  /** Version 0.1.0 saved them all as one list. */
  migrate() {
    for (const input of load("outbox") ?? []) outbox.add(input);
    forget("outbox");
  },

  watch: (listener) => watch(PREFIX, listener),
};
