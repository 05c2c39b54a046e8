// One thing to fill in: its controls, its label, and the place for the reason why it is refused.

import { el } from "../dom.js";
import { t } from "../words.js";

let count = 0;

export class Entry {
  #reason = el("small.reason", { id: `reason-${++count}`, hidden: true });

  /**
   * `path` leads to its value in the widget's data. `problem()` gives what the page itself can tell is wrong.
   * `item(index)` gives the words for one of its values, if it holds a list.
   */
  constructor(path, controls, { problem = () => null, item = () => null } = {}) {
    Object.assign(this, { path, controls, problem, item });
    for (const control of controls) control.setAttribute("aria-describedby", this.#reason.id);
  }

  get isRefused() {
    return !this.#reason.hidden;
  }

  /** Add a reason to those that it shows. */
  refuse(reason) {
    if (!this.#reason.textContent.includes(reason)) this.#reason.append(this.isRefused ? ` ${reason}` : reason);
    this.#reason.hidden = false;
    for (const control of this.controls) control.setAttribute("aria-invalid", "true");
  }

  clear() {
    this.#reason.replaceChildren();
    this.#reason.hidden = true;
    for (const control of this.controls) control.removeAttribute("aria-invalid");
  }

  /** Its one control, under a label. */
  labelled({ title, description, required }) {
    const heading = el("span", {}, title, required && requiredMark(), description && el("small", {}, description));
    return this.around(el("label", {}, heading, this.controls));
  }

  /** Nodes that hold its controls, under a heading. */
  grouped({ title, description, required }, nodes) {
    const legend = title && el("legend", {}, title, required && requiredMark());
    return el("fieldset", {}, legend, description && el("small", {}, description), nodes, this.#reason);
  }

  around(...nodes) {
    return el("div.entry", {}, nodes, this.#reason);
  }
}

/** The style sheet draws it, since a screen reader is told by the control's own `required`. */
export const requiredMark = () => el("span.required", { "aria-hidden": "true", title: t("required") });
