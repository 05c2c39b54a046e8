// Showing things in order, each after the delay that the bot has asked for.

export class Pacer {
  #steps = [];
  #timer;

  /** Run `step` once all before it have run. It may return the milliseconds to wait before the next. */
  add(step) {
    this.#steps.push(step);
    if (!this.#timer) this.#run(true);
  }

  /** Run all that waits, now. */
  hurry() {
    this.#run(false);
  }

  #run(patient) {
    clearTimeout(this.#timer);
    this.#timer = null;
    while (this.#steps.length && !this.#timer) {
      const delay = this.#steps.shift()();
      if (patient && delay > 0) this.#timer = setTimeout(() => this.#run(true), delay);
    }
  }
}
