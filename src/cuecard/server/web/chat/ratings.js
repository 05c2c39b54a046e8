// Rating the bot's messages up or down. A second press takes a rating back.

import { byId, el } from "../dom.js";
import { t } from "../words.js";
import { call } from "./api.js";
import { warn } from "./composer.js";

const LABELS = { up: "helpful", down: "notHelpful" };

export class Ratings {
  #path;
  /** By the number of their action. */
  #given = new Map();
  #groups = new Map();
  #saving = Promise.resolve();

  async open(conversation) {
    this.#path = `conversations/${conversation}/ratings`;
    const saved = await call(this.#path).catch(() => ({})); // the chat is of use without them
    for (const [action, rating] of Object.entries(saved)) {
      if (!this.#given.has(Number(action))) this.#set(Number(action), rating);
    }
  }

  /** Put the two buttons beside a message's bubble. */
  addTo(bubble, action) {
    const group = byId("rating").content.firstElementChild.cloneNode(true);
    for (const button of group.children) {
      button.title = button.ariaLabel = t(LABELS[button.value]);
      button.onclick = () => this.#rate(action, this.#given.get(action) === button.value ? null : button.value);
    }
    this.#groups.set(action, group);
    this.#paint(action);
    const line = el("div.rated");
    bubble.replaceWith(line);
    line.append(bubble, group);
  }

  /** One at a time, so that the last press is the one that is kept. */
  #rate(action, rating) {
    const before = this.#given.get(action);
    this.#set(action, rating);
    this.#saving = this.#saving
      .then(() => call(this.#path, { body: { action, rating } }))
      .catch(() => {
        this.#set(action, before);
        warn(t("ratingNotSaved"));
      });
  }

  #set(action, rating) {
    this.#given.set(action, rating);
    this.#paint(action);
  }

  #paint(action) {
    for (const button of this.#groups.get(action)?.children ?? []) {
      button.ariaPressed = String(button.value === this.#given.get(action));
    }
  }
}
