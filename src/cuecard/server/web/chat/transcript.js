// The messages on the screen, and under them the ways to answer the last one.

import { CONTENT, bubble } from "../content.js";
import { byId, el, listed } from "../dom.js";
import { picture } from "../media.js";
import { quickReply } from "../replies.js";
import { widget } from "../widgets.js";
import { t } from "../words.js";
import { warn } from "./composer.js";
import { guardNewControls } from "./taps.js";

const UNSENT_MS = 800;
const PRESENCE = { waiting: "waitingForPerson", operator: "withPerson", bot: "withAssistant" };

const [log, offers] = ["log", "offers"].map(byId);

/** Who said it: a name that all can see, or else a word for screen readers. */
function speaker({ sender, operator, as }) {
  if (operator) return el("small", {}, operator);
  if (as?.first_name) return el("small", {}, picture(as.profile_picture), as.first_name);
  return el("span.unseen", {}, t(sender === "user" ? "you" : "assistant"));
}

function row(action, send) {
  const { id, type, payload, sender } = action;
  const isPostback = type === "user_message" && payload.title;
  const content = CONTENT[type](isPostback ? { text: payload.title } : payload, send);
  const attributes = { "data-class": payload.class, "data-action": id };
  return content ? el(`div.row.${sender}`, attributes, speaker(action), content) : null;
}

/** An input from the outbox. If the server does not have it after a moment, it says so. */
function waitingRow({ type, payload, stored, sentAt }) {
  const node = row({ type, payload, sender: "user" });
  const sayUnsent = () => node.append(el("small.unsent", {}, t("notSent")));
  if (node && !stored) setTimeout(sayUnsent, sentAt + UNSENT_MS - Date.now());
  return node ?? "";
}

export class Transcript {
  /** The number of the last action on the screen. */
  shown = 0;
  /** Whether the customer waits for an operator, or talks to one. */
  isWithPerson = false;
  /** The number of the action at which the present offers begin. */
  #asked = 0;
  #lastSender = null;
  #painted = {};
  #taps;
  #ratings;

  constructor(taps, ratings) {
    this.#taps = taps;
    this.#ratings = ratings;
    log.replaceChildren();
    offers.replaceChildren();
  }

  show(action, live) {
    const { id, type, payload, sender, seen } = action;
    if (type === "presence") return this.#showPresence(action);
    if (!CONTENT[type]) return;
    // What was typed before a question came is no answer to it, and a widget follows its question's quick replies.
    const isWidget = payload.template_type === "input_method";
    if (!isWidget && !(seen < this.#asked)) offers.replaceChildren();
    if (sender !== "user" && !(isWidget && this.#lastSender === sender)) this.#asked = id;
    this.shown = id;
    this.#lastSender = sender;
    try {
      this.#add(action, live, isWidget);
    } catch (error) {
      reportError(error); // a script can put anything in a payload, and the rest of the conversation must still show
    }
    if (sender !== "user") guardNewControls();
  }

  /** The bot's open question is not the person's, and is put again when the bot is back. */
  #showPresence({ id, payload: { state, name } }) {
    if (!PRESENCE[state]) return;
    this.shown = id;
    this.isWithPerson = state !== "bot";
    offers.replaceChildren();
    log.append(el("p.presence", {}, t(PRESENCE[state], { name })));
  }

  #add(action, live, isWidget) {
    const { id, type, payload, sender, time } = action;
    const send = this.#taps.sender(id);
    if (isWidget) {
      const node = widget(payload.input_method, send, { id, since: live ? Date.now() : Date.parse(time) });
      node.dataset.action = id;
      offers.prepend(node);
    } else {
      const node = row(action, send);
      const isRatable = type === "text" && sender === "bot" && !node.matches('[data-class~="system"]');
      if (isRatable) this.#ratings.addTo(node.querySelector(".bubble"), id);
      if (node) log.append(node);
    }
    offers.append(...listed(payload.quick_replies).map((reply) => quickReply(reply, send, warn)));
  }

  /** Show the bot's provisional text and the `inputs` that are on their way. An answer on its way hides the offers. */
  paint(draft, inputs, hasEnded) {
    const said = inputs.filter(({ type }) => CONTENT[type]);
    const waiting = JSON.stringify(said.map(({ id, stored }) => [id, stored]));
    if (waiting !== this.#painted.waiting) byId("outbox").replaceChildren(...said.map(waitingRow));
    if (draft !== this.#painted.draft) byId("draft").replaceChildren(bubble(draft));
    this.#painted = { waiting, draft };
    byId("draft").hidden = !draft.trim();
    offers.hidden = hasEnded || said.some(({ seen }) => seen >= this.#asked);
  }

  /** Whether a widget leaves nothing to type. */
  get forbidsTyping() {
    return Boolean(offers.querySelector("[data-widget=closed], [data-widget=wait]"));
  }
}
