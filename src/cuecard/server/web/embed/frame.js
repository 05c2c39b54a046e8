// One of the server's pages in a frame on the host page, and the messages between the two. identity.js is the other end.

export class Frame {
  element = document.createElement("iframe");
  #origin;
  #isReady = false;
  #removal = new AbortController();

  /** `on` hears `ready`, `renew`, `adopted({ customer })`, `keep({ customer, entries })` and `close`. */
  constructor(page, on) {
    const address = new URL(page);
    address.searchParams.set("host", location.origin);
    this.#origin = address.origin;
    this.element.src = address;
    const hear = ({ source, origin, data }) => {
      if (!source || source !== this.element.contentWindow || origin !== this.#origin) return;
      if (data?.cuecard === "ready") this.#isReady = true;
      if (Object.hasOwn(on, data?.cuecard)) on[data.cuecard](data);
    };
    addEventListener("message", hear, { signal: this.#removal.signal });
  }

  /** A frame that is not ready yet will ask for it. `entries` are what it last asked this page to keep. */
  giveToken(token, entries) {
    if (this.#isReady) this.element.contentWindow?.postMessage({ cuecard: "token", token, entries }, this.#origin);
  }

  remove() {
    this.#removal.abort();
    this.element.remove();
  }
}
