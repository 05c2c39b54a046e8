// Telling the customer, steadily, that the connection is away or that the answer is late.

import { byId, setText } from "../dom.js";
import { t } from "../words.js";

const SLOW_MS = 5000;
const BLIP_MS = 1000;
const RECOVERY_MS = 1000;
const EXPLANATIONS = { reconnecting: "noConnection", crowded: "tooBusy", notOpen: "notOpenExplained" };

export class Trouble {
  /** Why nothing can be sent or received, if so. */
  obstacle = "connecting";
  /** "slow" or "failing". It stays while the server tries again, and goes only when an answer comes. */
  delay = null;
  #changed;
  #isLasting = false;
  #isBusy = false;
  #isQueued = false;
  #textSince = null;
  #blipTimer;
  #slowTimer;

  constructor(changed) {
    this.#changed = changed;
  }

  connection(obstacle) {
    const wasAway = this.obstacle in EXPLANATIONS;
    this.obstacle = obstacle;
    if (!obstacle) {
      clearTimeout(this.#blipTimer);
      this.#isLasting = false;
    } else if (!wasAway) {
      this.#blipTimer = setTimeout(() => {
        this.#isLasting = true;
        this.#changed();
      }, BLIP_MS);
    }
    this.#changed();
  }

  status(state) {
    const wasBusy = this.#isBusy;
    this.#isBusy = state === "busy" || state === "error";
    this.#textSince = null;
    if (state === "error") this.#setDelay("failing");
    else if (!this.#isBusy) this.answered();
    else if (!wasBusy) this.#awaitProgress();
  }

  /** Whether the server holds an input that no turn has taken up, which can be late as well. */
  queued(isQueued) {
    if (isQueued === this.#isQueued) return;
    this.#isQueued = isQueued;
    if (!this.#isBusy) this.#awaitProgress();
  }

  /** A few words before the next stall are no recovery. */
  text() {
    this.#textSince ??= performance.now();
    if (performance.now() - this.#textSince >= RECOVERY_MS) this.#setDelay(null);
    this.#awaitProgress();
  }

  answered() {
    this.#textSince = null;
    this.#setDelay(null);
    this.#awaitProgress();
  }

  paint() {
    const state = this.obstacle ?? (this.delay ? "delayed" : "online");
    const explanation = this.#isLasting ? EXPLANATIONS[this.obstacle] : this.delay;
    setText(byId("connection"), t(state));
    byId("connection").classList.toggle("online", state === "online");
    setText(byId("trouble"), explanation ? t(explanation) : "");
  }

  #awaitProgress() {
    clearTimeout(this.#slowTimer);
    if (!this.#isBusy && !this.#isQueued) return;
    this.#slowTimer = setTimeout(() => {
      this.#textSince = null;
      this.#setDelay(this.delay ?? "slow");
    }, SLOW_MS);
  }

  #setDelay(delay) {
    this.delay = delay;
    this.#changed();
  }
}
