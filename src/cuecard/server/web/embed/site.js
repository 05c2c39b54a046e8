// The chat as a part of the host page: who is signed in there, and whether the panel is open.

import { claimsOf, customerOf } from "./claims.js";
import { Frame } from "./frame.js";
import { Launcher } from "./launcher.js";

const ERASE_MS = 5000;
const TOKEN_MS = 10_000;
const LONGEST_RETRY_MS = 60_000;

/** One value in the host page's storage, which may be forbidden. It reads as undefined when there is none. */
function note(storage, key) {
  return {
    key,
    read() {
      try {
        return JSON.parse(window[storage][key]);
      } catch {
        return undefined;
      }
    },
    write(value) {
      try {
        window[storage].setItem(key, JSON.stringify(value));
      } catch {
        // The chat then works for this page alone.
      }
    },
  };
}

export class Site {
  #server;
  #tokenUrl;
  #api;
  #launcher = new Launcher(
    () => this.open(),
    () => this.close(),
  );
  #token; // undefined while it is not known who is here
  #changes = 0;
  #retryMs = 1000;
  #started;
  #chat;
  #signedIn; // who the site's tabs have last seen
  #stored; // whose data the frame's storage may hold
  #kept; // that data itself, where the frame may store nothing
  #wasOpen;

  constructor(server, { token, tokenUrl }, api) {
    this.#server = server;
    this.#tokenUrl = tokenUrl;
    this.#api = api;
    this.#signedIn = note("localStorage", `cuecard ${server} customer`);
    this.#stored = note("localStorage", `cuecard ${server} stored`);
    this.#kept = note("sessionStorage", `cuecard ${server} kept`);
    this.#wasOpen = note("sessionStorage", `cuecard ${server} open`);
    this.#started = this.#start(token);
    addEventListener("storage", ({ key }) => key === this.#signedIn.key && this.#followOtherTab());
    addEventListener("pageshow", ({ persisted }) => persisted && this.#followOtherTab());
  }

  async open({ focus = true } = {}) {
    await this.#started;
    if (!this.#launcher.isShown) return;
    this.#chat ??= this.#newChat();
    this.#launcher.open(this.#chat.element, focus);
    this.#wasOpen.write(true);
  }

  close() {
    this.#launcher.close();
    this.#wasOpen.write(false);
  }

  /** `null` signs out. This settles once the last customer's data is erased. */
  async setToken(given) {
    if (given && typeof given !== "string") throw new TypeError("Cuecard: a token is a string.");
    const token = given || null;
    const previous = this.#token;
    const customer = customerOf(token);
    const isAnother = previous !== undefined && customerOf(previous) !== customer;
    this.#token = token;
    this.#changes++;
    this.#signedIn.write(customer);
    if (this.#kept.read()?.customer !== customer) this.#kept.write(null);
    if (isAnother && previous !== null) this.#dropChat(); // a visitor who signs in keeps the panel
    this.#chat?.giveToken(token);
    const stored = this.#stored.read();
    const isStale = !this.#chat && (stored === undefined ? isAnother : stored !== customer);
    await Promise.all([isStale && this.#erase(), (isAnother || !this.#launcher.isShown) && this.#greet()]);
  }

  async #start(token) {
    const isCurrent = 1000 * claimsOf(token).exp > Date.now(); // a page can come from a cache, with its token
    if (isCurrent || !this.#hasSource) await this.setToken(token);
    else await this.#renew();
    if (this.#wasOpen.read()) this.open({ focus: false });
  }

  get #hasSource() {
    return Boolean(this.#api.getToken || this.#tokenUrl);
  }

  /** A new token from the site, or `null` if nobody is signed in. */
  async #fetchToken() {
    if (this.#api.getToken) return (await this.#api.getToken()) || null;
    const response = await fetch(this.#tokenUrl, { cache: "no-store", signal: AbortSignal.timeout(TOKEN_MS) });
    if ([401, 403].includes(response.status)) return null;
    if (!response.ok) throw new Error(`${this.#tokenUrl} answered ${response.status}`);
    return (await response.text()).trim() || null;
  }

  /** A source that fails signs nobody out, and one that is slow does not undo a later sign-out. */
  async #renew() {
    const changes = this.#changes;
    try {
      const token = this.#hasSource ? await this.#fetchToken() : this.#token;
      if (changes === this.#changes) return await this.setToken(token);
    } catch (error) {
      console.error("Cuecard: the site gave no token.", error);
      if (this.#token === undefined) this.#retry(() => this.#renew());
    }
    this.#chat?.giveToken(this.#token);
  }

  /** Show the launcher if the server admits whoever is here. */
  async #greet() {
    const token = this.#token;
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    try {
      const response = await fetch(new URL("about", this.#server), { headers });
      if (response.status >= 500 || response.status === 429) throw new Error(`It answered ${response.status}.`);
      const about = await response.json();
      if (customerOf(token) !== customerOf(this.#token) || this.#token === undefined) return;
      if (response.ok) return this.#launcher.show(about);
      if (token || response.status !== 401) console.error(`Cuecard: ${about.error}`);
    } catch (error) {
      console.error("Cuecard: the chat's server cannot be reached.", error);
      this.#retry(() => this.#greet());
    }
    if (token === this.#token) this.#launcher.hide();
  }

  /** Try again later, each time after a longer wait, unless a token has been given meanwhile. */
  #retry(attempt) {
    const changes = this.#changes;
    setTimeout(() => changes === this.#changes && attempt(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
  }

  #newChat() {
    const chat = new Frame(this.#server, {
      ready: () => chat.giveToken(this.#token, this.#kept.read()?.entries),
      renew: () => this.#renew(),
      adopted: ({ customer }) => this.#stored.write(customer),
      keep: ({ customer, entries }) => customer === customerOf(this.#token) && this.#kept.write({ customer, entries }),
      close: () => this.close(),
    });
    chat.element.allow = "geolocation";
    return chat;
  }

  /** The frame goes with its customer, so that nothing of theirs stays in memory or is sent late. */
  #dropChat() {
    this.close();
    this.#chat?.remove();
    this.#chat = undefined;
  }

  /** Only the server's own pages can reach what the chat has stored. If this is cut short, the next page does it. */
  async #erase() {
    const { promise, resolve } = Promise.withResolvers();
    const eraser = new Frame(new URL("erase.html", this.#server), {
      ready: () => (this.#token === undefined ? resolve() : eraser.giveToken(this.#token)),
      adopted: ({ customer }) => resolve(this.#stored.write(customer)),
    });
    this.#launcher.holdUnseen(eraser.element);
    setTimeout(resolve, ERASE_MS);
    await promise;
    eraser.remove();
  }

  /** Someone has signed in or out in another tab, or since the Back button's copy of this page was made. */
  async #followOtherTab() {
    const customer = this.#signedIn.read();
    if (customer === undefined || (this.#token !== undefined && customer === customerOf(this.#token))) return;
    const changes = ++this.#changes;
    this.#token = undefined;
    this.#kept.write(null);
    this.#dropChat();
    this.#launcher.hide();
    const token = customer !== null && this.#hasSource ? await this.#fetchToken() : null;
    if (changes === this.#changes && customerOf(token) === customer) await this.setToken(token);
  }
}
