// Where the chat keeps what outlives a page. A browser that blocks third-party cookies may forbid a frame all
// storage. The host page then keeps it for the frame, in its own session storage.

/** The frame's `localStorage`, or nothing if that is forbidden. */
export function ownStorage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

/** As in a `Storage`, its entries are its own properties. `changed` is given all of them after each change. */
export class HostStorage {
  #changed;

  constructor(entries, changed) {
    Object.assign(this, entries);
    this.#changed = changed;
  }

  getItem(key) {
    return this[key] ?? null;
  }

  setItem(key, value) {
    this[key] = value;
    this.#changed({ ...this });
  }

  removeItem(key) {
    delete this[key];
    this.#changed({ ...this });
  }
}
