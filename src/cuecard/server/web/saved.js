// What outlives a reload, and is shared by this chat's tabs: the conversation's `id`, the `outbox` and the `draft`.

import { storageKey } from "./identity.js";
import { parse, stringify } from "./json.js";

const unstored = new Map(); // what a full or forbidden storage has refused

export function load(name) {
  const key = storageKey(name);
  try {
    return unstored.has(key) ? unstored.get(key) : parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

export function save(name, value) {
  const key = storageKey(name);
  try {
    localStorage.setItem(key, stringify(value));
    unstored.delete(key);
  } catch {
    unstored.set(key, value);
  }
}

/** Hear of the changes that other tabs and frames make. */
export const watch = (name, listener) =>
  addEventListener("storage", ({ key }) => key === storageKey(name) && listener());
