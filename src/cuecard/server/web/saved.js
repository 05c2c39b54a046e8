// What outlives a reload, and is shared by this chat's tabs: the conversation's `id`, the `outbox` and the `draft`.

const PREFIX = `cuecard ${new URL(".", import.meta.url).pathname} `;
const unstored = new Map(); // what a full or forbidden storage has refused

export function load(name) {
  try {
    return unstored.has(name) ? unstored.get(name) : JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

export function save(name, value) {
  try {
    localStorage.setItem(PREFIX + name, JSON.stringify(value));
    unstored.delete(name);
  } catch {
    unstored.set(name, value);
  }
}

/** Hear of the changes that other tabs and frames make. */
export const watch = (name, listener) => addEventListener("storage", ({ key }) => key === PREFIX + name && listener());
