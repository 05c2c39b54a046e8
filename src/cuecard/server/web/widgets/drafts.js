// What has been entered in the open widget. It outlasts a reload, and the question being put again.

import { onChange } from "../identity.js";
import { stringify } from "../json.js";
import { load, save } from "../saved.js";

// The stored draft has nothing private in it. This one has, and lasts only as long as the page.
let latest = null;
let focused = null;

export function forgetDraft() {
  latest = focused = null;
  save("entries", null);
}

onChange(() => (latest = focused = null));

const valueOf = (control) => (control.type === "checkbox" ? control.checked : control.value);

export class Draft {
  #key;
  #question;
  #controls;

  /** Fills the controls with what was entered for this same widget, unless that has been taken as an answer. */
  constructor(config, question, controls) {
    this.#key = stringify([load("id"), question.type, config]);
    this.#question = question;
    this.#controls = controls;
    const draft = [latest, load("entries")].find((one) => this.#continues(one));
    if (draft) {
      controls.forEach((control, at) => {
        if (draft.values[at] !== null) control[control.type === "checkbox" ? "checked" : "value"] = draft.values[at];
      });
      if (question.id > draft.id) this.save();
    }
    controls.forEach((control, at) => this.#followFocus(control, at));
  }

  /** A question that follows the sending of a draft is a new one, unless it says that it did not take that. */
  #continues(draft) {
    const { id, errors } = this.#question;
    return draft?.key === this.#key && id >= draft.id && (id === draft.id || !draft.sent || Boolean(errors));
  }

  /** The control that had the keyboard when its widget was replaced is marked, so that it can have it again. */
  #followFocus(control, at) {
    if (focused?.key === this.#key && focused.at === at) control.dataset.resume = "";
    control.addEventListener("focus", () => (focused = { key: this.#key, at }));
    control.addEventListener("blur", () => queueMicrotask(() => control.isConnected && (focused = null)));
  }

  save({ sent = false } = {}) {
    if (sent) focused = null;
    latest = { key: this.#key, id: this.#question.id, sent, values: this.#controls.map(valueOf) };
    const isPrivate = (control) => this.#question.private || control.type === "password";
    const values = this.#controls.map((control) => (isPrivate(control) ? null : valueOf(control)));
    save("entries", { ...latest, values });
  }
}
