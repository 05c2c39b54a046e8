// One conversation's traffic. An input stays in the outbox, and is resent under its id, until its action comes back.

import { backOff, call, newId, persevere } from "./chat/api.js";
import { outbox } from "./chat/outbox.js";
import { readStream } from "./chat/stream.js";
import { SharedStream } from "./chat/tabs.js";
import { load, save } from "./saved.js";

const OBSTACLES = { 401: "notOpen", 403: "notOpen", 429: "crowded" };
const FINAL_REFUSALS = [400, 403, 409, 413];

const obstacleOf = (error) => OBSTACLES[error.status] ?? "reconnecting";

export class Session {
  id = load("id");
  #on;
  #stream;
  #last = 0;
  #posted = new Set();
  #flushing = false;
  #obstacles = { receiving: "connecting", sending: null };
  #ending = new AbortController();

  /**
   * `on` hears `opened()`, `action(action, live)`, `text(piece)`, `reset()`, `status(state)`, `outbox()`,
   * `refused(input, status)` and `connection(obstacle)`, which is null when all is well.
   */
  constructor(on) {
    this.#on = on;
  }

  async start() {
    const { signal } = this.#ending;
    if (!this.id) {
      const blocked = (error) => this.#report("receiving", obstacleOf(error));
      const opened = await persevere((failures) => this.#open(failures), blocked, signal);
      if (signal.aborted) return;
      this.id = load("id") ?? opened.id; // another tab may have been first
      save("id", this.id);
    }
    const stream = new SharedStream(`cuecard ${this.id}`, this.#read.bind(this), this.#hear.bind(this));
    signal.addEventListener("abort", () => stream.close());
    // A browser may put a hidden tab to sleep, and after a change of network a stream is dead without a sign.
    const claimIfShown = () => !document.hidden && !stream.isReading && stream.claim();
    document.addEventListener("visibilitychange", claimIfShown, { signal });
    addEventListener("pageshow", claimIfShown, { signal });
    addEventListener("pagehide", () => stream.release(), { signal });
    addEventListener("online", () => stream.isReading && stream.claim(), { signal });
    this.#stream = stream;
    stream.claim();
    this.#on.opened();
  }

  close() {
    this.#ending.abort();
  }

  /** `input` has a `type`, a `payload`, and as `seen` the last action shown. A tap has its action as `replyTo`. */
  send(input) {
    outbox.add({ ...input, id: input.id ?? newId() });
    this.#on.outbox();
    this.#flush();
  }

  /** The server may not know the browser's time zone, and the bot's own then serves. */
  async #open(failures) {
    const open = (body) => call("conversations?wait=false", { body, failures, signal: this.#ending.signal });
    const languages = navigator.languages.slice(0, 20);
    try {
      return await open({ languages, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
    } catch (error) {
      if (error.status !== 400) throw error;
      return open({ languages });
    }
  }

  /** Read the stream for all tabs. Each event says which action it comes `after`, so that a tab can tell a gap. */
  async #read(tellTabs, signal) {
    const tell = (name, data) => tellTabs({ name, data, after: this.#last });
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        let past = []; // the stored actions come before the first status
        for await (const { name, data } of readStream(`conversations/${this.id}`, this.#last, signal)) {
          if (past && name === "status") {
            tell("actions", { actions: past, live: false });
            past = null;
            failures = 0;
            this.#flush();
          }
          // The tab that sent an input may have been closed before the server had it.
          if (name === "alive" && outbox.list().some(({ stored }) => !stored)) this.#flush();
          if (name !== "action") tell(name, data);
          else if (past) past.push(data);
          else tell("actions", { actions: [data], live: true });
        }
      } catch (error) {
        if (error.status === 404) return tell("status", { state: "deleted" });
        tell("obstacle", obstacleOf(error));
        await backOff(error, failures);
      }
    }
  }

  #hear({ name, data, after }) {
    if (after > this.#last) return this.#stream.claim();
    switch (name) {
      case "actions":
        return this.#receive(data, after);
      case "text":
        return this.#on.text(data.text);
      case "reset":
        return this.#on.reset();
      case "status":
        return this.#status(data.state);
      case "obstacle":
        return this.#report("receiving", data);
    }
  }

  /** The tab that reads the stream may be behind this one. If it is not, all is new, even after a restored backup. */
  #receive({ actions, live }, after) {
    const fresh = after < this.#last ? actions.filter(({ id }) => id > this.#last) : actions;
    for (const action of fresh) {
      this.#last = action.id;
      if (action.input) outbox.remove(action.input);
      this.#on.action(action, live);
    }
  }

  #status(state) {
    this.#report("receiving", null);
    if (state === "deleted") this.close();
    this.#on.status(state);
  }

  #report(direction, obstacle) {
    this.#obstacles[direction] = obstacle;
    this.#on.connection(this.#obstacles.receiving ?? this.#obstacles.sending);
  }

  /** One input at a time, so that they keep their order. */
  async #flush() {
    if (this.#flushing || !this.id) return;
    this.#flushing = true;
    const { signal } = this.#ending;
    const next = () => outbox.list().find(({ id }) => !this.#posted.has(id));
    const blocked = (error) =>
      error.status === 404 ? this.#status("deleted") : this.#report("sending", obstacleOf(error));
    while (next()) {
      await persevere((failures) => this.#post(next(), failures), blocked, signal);
      if (signal.aborted) return;
      this.#report("sending", null);
      this.#on.outbox();
    }
    this.#flushing = false;
  }

  async #post(input, failures) {
    if (!input) return; // its action came during the wait for another try
    const { id, type, payload, seen, replyTo } = input;
    const body = { id, type, payload, seen, reply_to: replyTo, restart: false };
    try {
      await call(`conversations/${this.id}/inputs?wait=false`, { body, failures, signal: this.#ending.signal });
    } catch (error) {
      if (!FINAL_REFUSALS.includes(error.status)) throw error;
      if (outbox.remove(id)) this.#on.refused(input, error.status);
      return;
    }
    this.#posted.add(id);
    if (type === "user_event") outbox.remove(id); // a visitor is not shown its action
    else outbox.markStored(id);
  }
}
