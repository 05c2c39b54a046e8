// The open conversation: reading it from the server, and passing what comes to the parts that show it.

import { follow } from "../../chat/scrolling.js";
import { readStream } from "../../chat/stream.js";
import { byId, setText } from "../../dom.js";
import { useUploadsOf } from "../../media.js";
import { asOperator, conversationPath, explained, get, isFinal } from "../api.js";
import { reportConnection } from "../connection.js";
import { operator } from "../operator.js";
import { nextPoll, pollNow } from "../polling.js";
import { allowReplies, discardDraft, openComposer } from "./composer.js";
import { paintControls, sayProblem } from "./controls.js";
import { paintDetails, showDetails } from "./details.js";
import { outbox } from "./outbox.js";
import { Transcript } from "./transcript.js";
import { paintUnsent } from "./unsent.js";

const NOTHING_CHOSEN = byId("no-conversation").textContent;

let current = null;

class OpenConversation {
  details = null;
  #transcript;
  #leaving = new AbortController();
  #reading = new AbortController();
  #refreshing = null;
  #isStale = false;

  constructor(id, marked) {
    this.id = id;
    this.#transcript = new Transcript(id, marked);
    useUploadsOf(`../${conversationPath(id)}`);
    // A browser has six connections for a site, so a tab that is not shown gives up its stream.
    const rest = () => document.hidden && this.#reading.abort();
    document.addEventListener("visibilitychange", rest, { signal: this.#leaving.signal });
    this.#paint();
    this.#follow();
  }

  leave() {
    this.#leaving.abort();
    this.#reading.abort();
    reportConnection("conversation", true);
  }

  /** Read the details again. Calls during a read lead to one more, so an old answer never replaces a newer one. */
  refresh() {
    this.#isStale = true;
    this.#refreshing ??= this.#readDetails().finally(() => (this.#refreshing = null));
    return this.#refreshing;
  }

  /** If that fails, the stream starts again, and reads them then. */
  refreshSoon() {
    return this.refresh().catch(() => this.#reading.abort());
  }

  async #readDetails() {
    const { signal } = this.#leaving;
    while (this.#isStale && !signal.aborted) {
      this.#isStale = false;
      this.details = await get(conversationPath(this.id), {}, { signal, patienceMs: 10_000 });
      if (!signal.aborted) this.#paint();
    }
  }

  #paint() {
    paintDetails(this.details);
    paintControls(this.details, () => this.refreshSoon());
    allowReplies(this.details?.operator === operator.name);
  }

  async #follow() {
    const { signal } = this.#leaving;
    while (!signal.aborted) {
      const reading = (this.#reading = new AbortController());
      try {
        if (!document.hidden) await asOperator(() => this.#read(reading.signal));
      } catch (error) {
        if (signal.aborted) return;
        if (isFinal(error)) return error.status === 404 ? this.#erased() : giveUp(explained(error));
        if (!reading.signal.aborted) reportConnection("conversation", false);
      }
      await nextPoll();
    }
  }

  async #read(signal) {
    await this.refresh();
    signal.throwIfAborted();
    this.#transcript.begin(this.details.action_count);
    let past = []; // the stored actions come before the first status, and are drawn at once
    for await (const { name, data } of readStream(`../${conversationPath(this.id)}`, this.#transcript.last, signal)) {
      if (name === "action" && past) {
        past.push(data);
      } else if (name === "action") {
        this.#show([data]);
        if (data.type === "takeover") pollNow();
        this.refreshSoon();
      } else if (name === "status") {
        if (data.state === "deleted") return this.#erased();
        if (past) this.#show(past);
        past = null;
        reportConnection("conversation", true);
        this.refreshSoon();
      }
    }
  }

  #show(actions) {
    this.#transcript.append(actions);
    for (const { sender, input } of actions) if (sender === "operator") outbox.remove(input);
  }

  #erased() {
    for (const { id } of outbox.of(this.id)) outbox.remove(id);
    discardDraft();
    giveUp("This conversation has been erased, or never was here.");
  }
}

function giveUp(reason) {
  showNothing(reason);
  byId("inbox-page").classList.add("missing");
}

function showNothing(text) {
  current?.leave();
  current = null;
  byId("log").replaceChildren();
  paintDetails(null);
  paintUnsent(null);
  setText(byId("no-conversation"), text);
  byId("no-conversation").hidden = false;
  byId("conversation").hidden = true;
  byId("inbox-page").classList.remove("missing");
}

/** Open the conversation with this handle, or none. `marked` is the number of an action to point out. */
export function showConversation(id, marked) {
  if (id && id === current?.id && !marked) return;
  showNothing(NOTHING_CHOSEN);
  if (!id) return;
  byId("no-conversation").hidden = true;
  byId("conversation").hidden = false;
  sayProblem("");
  showDetails(false);
  outbox.removeStored();
  openComposer(id);
  paintUnsent(id);
  current = new OpenConversation(id, marked);
  follow();
  byId("customer-name").focus();
}

/** The inbox can know of a change first, since an action is written only once the conversation's turn has run. */
export function compareWithInbox(entries) {
  if (!current?.details) return;
  const { state, operator: holder } = current.details;
  const listed = entries.find(({ id }) => id === current.id);
  const shouldBeListed = state === "waiting" || holder === operator.name;
  if (listed ? listed.state !== state || listed.operator !== holder : shouldBeListed) current.refreshSoon();
}

outbox.onChange(() => paintUnsent(current?.id));
