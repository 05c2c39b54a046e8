// What outlives a reload, and is shared by one customer's tabs, such as the conversation's `id` and the `draft`.

import { onChange, storage, storageKey } from "./identity.js";
import { parse, stringify } from "./json.js";

const unstored = new Map(); // what is private, or a full or forbidden storage has refused
onChange(() => unstored.clear());

function read(key) {
  try {
    return unstored.has(key) ? unstored.get(key) : parse(storage.getItem(key));
  } catch {
    return null;
  }
}

function storedKeys() {
  try {
    return Object.keys(storage);
  } catch {
    return [];
  }
}

export const load = (name) => read(storageKey(name));

/** The values of all names that begin with `prefix`. */
export function loadAll(prefix) {
  const keys = new Set([...storedKeys(), ...unstored.keys()]);
  const values = [...keys].filter((key) => key.startsWith(storageKey(prefix))).map(read);
  return values.filter((value) => value !== null);
}

/** A value that `isPrivate` stays in this page's memory. */
export function save(name, value, isPrivate = false) {
  const key = storageKey(name);
  if (isPrivate) {
    unstored.set(key, value);
    return;
  }
  try {
    storage.setItem(key, stringify(value));
    unstored.delete(key);
  } catch {
    unstored.set(key, value);
  }
}

export function forget(name) {
  const key = storageKey(name);
  unstored.delete(key);
  if (storedKeys().includes(key)) storage.removeItem(key);
}

/** Hear of the changes that other tabs and frames make to the names that begin with `prefix`. */
export function watch(prefix, listener) {
  addEventListener("storage", ({ key }) => key?.startsWith(storageKey(prefix)) && listener());
}
