// One stream for all tabs. A browser has six connections for a site, so six streams would leave none to send with.
// The tab that claimed the stream last reads it and tells the others, who claim it in turn if that tab falls silent.

import { SILENCE_MS } from "./stream.js";

const TAKEOVER_SPREAD_MS = 300;

export class SharedStream {
  #channel;
  #read;
  #hear;
  #newestClaim = 0;
  #reading = null;
  #takeover;

  /** `read(tell, signal)` runs in one tab at a time, and what it tells goes to `hear` in all tabs. */
  constructor(name, read, hear) {
    this.#read = read;
    this.#hear = hear;
    this.#channel = new BroadcastChannel(name);
    this.#channel.onmessage = ({ data }) => this.#receive(data);
  }

  get isReading() {
    return Boolean(this.#reading);
  }

  /** Read the stream in this tab, over a new connection. */
  claim() {
    this.#stop();
    const claim = Math.max(Date.now(), this.#newestClaim + 1) + Math.random();
    const { signal } = (this.#reading = new AbortController());
    this.#newestClaim = claim;
    this.#channel.postMessage({ claim });
    const tell = (event) => {
      if (signal.aborted) return;
      this.#channel.postMessage({ claim, event });
      this.#hear(event);
    };
    this.#read(tell, signal);
  }

  /** Leave the stream to another tab. */
  release() {
    if (this.#reading) this.#channel.postMessage({ claim: this.#newestClaim, released: true });
    this.#stop();
  }

  close() {
    this.release();
    this.#channel.close();
  }

  #stop() {
    clearTimeout(this.#takeover);
    this.#reading?.abort();
    this.#reading = null;
  }

  #receive({ claim, event, released }) {
    if (claim < this.#newestClaim) return;
    this.#newestClaim = claim;
    this.#stop();
    const patience = released ? 0 : SILENCE_MS + TAKEOVER_SPREAD_MS;
    this.#takeover = setTimeout(() => this.claim(), patience + Math.random() * TAKEOVER_SPREAD_MS);
    if (event) this.#hear(event);
  }
}
