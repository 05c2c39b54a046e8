// One conversation's traffic. An input stays in the outbox, and is resent under its id, until its action comes back.

import { request } from "./identity.js";
import { parse, stringify } from "./json.js";
import { load, save } from "./saved.js";

const REFUSALS = {
  400: "That could not be sent.",
  403: "That is no longer available.",
  413: "That is too long to send. Please shorten it.",
};
const NO_ROOM = "There is no room for that file in this chat.";
const OBSTACLES = { 401: "Not open to visitors", 403: "Not open to visitors", 429: "Busy, trying again shortly…" };
const LONGEST_RETRY_SECONDS = 5;

export const outbox = () => load("outbox") ?? [];
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-"); // `randomUUID` needs HTTPS

export class Session {
  #on;
  #id = load("id");
  #last = 0;
  #stored = new Set();
  #flushing = false;
  #stream;
  #ending = new AbortController();
  #nudges = new EventTarget();

  /** `on` hears `action(action, live, input)`, `text`, `reset`, `status`, `outbox`, `refused` and `connection`. */
  constructor(on) {
    this.#on = on;
    this.#persevere(() => this.#follow());
  }

  close() {
    this.#ending.abort();
    this.#stream?.close();
  }

  /** Connect anew at once. After a sleep or a change of network, a stream can be dead without a sign. */
  reconnect() {
    this.#nudges.dispatchEvent(new Event("nudge"));
    this.#stream?.onerror();
  }

  /** `seen` is the number of the last action that the user had been shown. */
  send(type, payload, seen, id = newId()) {
    if (!outbox().some((input) => input.id === id)) save("outbox", [...outbox(), { id, type, payload, seen }]);
    this.#on.outbox();
    this.#flush();
  }

  async #request(path, body) {
    const post = body && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: stringify(body),
    };
    const response = await request(`conversations${path}`, { ...post, signal: this.#ending.signal });
    if (response.ok) return parse(await response.text());
    throw { status: response.status, seconds: Number(response.headers.get("Retry-After")) };
  }

  /** Try until it works, or the conversation is gone. */
  async #persevere(attempt) {
    for (let failures = 0; !this.#ending.signal.aborted; failures++) {
      try {
        return await attempt();
      } catch ({ status, seconds, connected }) {
        if (this.#ending.signal.aborted) return;
        if (status === 404 && this.#id) return this.#status("deleted");
        if (connected) failures = 0;
        this.#on.connection(OBSTACLES[status] ?? "Reconnecting…");
        await new Promise((resolve) => {
          setTimeout(
            resolve,
            1000 * (seconds || Math.min(2 ** failures / 4, LONGEST_RETRY_SECONDS) * (0.5 + Math.random())),
          );
          this.#nudges.addEventListener("nudge", resolve, { once: true });
        });
      }
    }
  }

  /** The server may not know the browser's time zone, and the bot's own then serves. */
  #open() {
    const open = (body) => this.#request("?wait=false", body);
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    return open({ timezone }).catch((error) => (error.status === 400 ? open({}) : Promise.reject(error)));
  }

  /** The past comes as JSON, because an `EventSource` tells neither why it failed nor what is old. */
  async #follow() {
    if (!this.#id) {
      const { id } = await this.#open();
      save("id", (this.#id = load("id") ?? id)); // another tab may have been first
    }
    const path = () => `/${this.#id}/actions?after=${this.#last}`;
    for (const action of (await this.#request(path())).actions) this.#receive(action, false);
    const stream = (this.#stream = new EventSource(`conversations${path()}`));
    const hear = (name, listener) => stream.addEventListener(name, ({ data }) => listener(parse(data)));
    hear("action", (action) => this.#receive(action, true));
    hear("text", ({ text }) => this.#on.text(text));
    hear("reset", this.#on.reset);
    hear("status", ({ state }) => this.#status(state));
    let connected = false;
    stream.onopen = () => {
      connected = true;
      this.#on.reset();
      this.#on.connection();
      this.#flush();
    };
    await new Promise((resolve) => (stream.onerror = resolve));
    stream.close();
    throw { connected };
  }

  #status(state) {
    if (state === "deleted") this.close();
    this.#on.status(state);
  }

  #receive(action, live) {
    this.#last = action.id;
    this.#on.action(action, live, action.input && this.#remove(action.input));
  }

  #remove(id) {
    const input = outbox().find((one) => one.id === id);
    if (input)
      save(
        "outbox",
        outbox().filter((one) => one.id !== id),
      );
    return input;
  }

  /** One input at a time, so that they keep their order. */
  async #flush() {
    if (this.#flushing || !this.#id) return;
    this.#flushing = true;
    await this.#persevere(async () => {
      for (let input; (input = outbox().find(({ id }) => !this.#stored.has(id))); this.#on.outbox()) {
        const { id, type, payload, seen } = input;
        try {
          await this.#request(`/${this.#id}/inputs?wait=false`, { id, type, payload, seen });
          this.#stored.add(id);
          if (type === "user_event") this.#remove(id); // a visitor is not shown its action
        } catch (error) {
          if (!REFUSALS[error.status]) throw error;
          const full = error.status === 413 && type === "user_attachment";
          if (this.#remove(id)) this.#on.refused(input, full ? NO_ROOM : REFUSALS[error.status]);
        }
      }
      if (this.#stream?.readyState === EventSource.OPEN) this.#on.connection();
    });
    this.#flushing = false;
  }
}
