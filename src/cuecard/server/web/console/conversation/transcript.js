// The messages on the screen. A long conversation shows its end, and a button for each part that is left out.

import { button, byId, el } from "../../dom.js";
import { conversationPath, explained, get } from "../api.js";
import { sayProblem } from "./controls.js";
import { row } from "./rows.js";

const PAGE_ACTIONS = 200;
const CONTEXT_ACTIONS = 20;

const log = byId("log");
const rows = (actions) => actions.map(row).filter(Boolean);

export class Transcript {
  /** The number of the last action that has been read, once `begin` has been called. */
  last = null;
  #id;
  #marked;
  #markedGap;

  /** `marked` is the number of an action to point out, if there is one. */
  constructor(id, marked) {
    this.#id = id;
    this.#marked = marked;
  }

  /** Decide where the stream starts, unless that is known. The part around an earlier mark is read separately. */
  begin(count) {
    if (this.last !== null) return;
    this.last = Math.max(0, count - PAGE_ACTIONS);
    const split = this.#marked <= this.last ? Math.min(this.#marked + CONTEXT_ACTIONS, this.last) : 0;
    if (split > 0) log.append((this.#markedGap = this.#gap(0, split)));
    if (split < this.last) log.append(this.#gap(split, this.last));
  }

  append(actions) {
    this.last = actions.at(-1)?.id ?? this.last;
    log.append(...rows(actions));
    if (!this.#marked) return;
    if (this.#markedGap) this.#markedGap.click();
    else this.#pointOut();
  }

  /** A search is not shown to operators, so the mark goes to the customer's last message up to it. */
  #pointOut() {
    const node = [...log.querySelectorAll(".customer")].findLast(({ dataset }) => dataset.action <= this.#marked);
    this.#marked = this.#markedGap = null;
    if (!node) return;
    node.classList.add("marked");
    node.prepend(el("span.unseen", {}, "The message that you looked for."));
    // The view goes to the end when its content grows, so this comes after that.
    requestAnimationFrame(() => setTimeout(() => node.scrollIntoView({ block: "center" })));
  }

  /** A button that reads the actions past `after` and up to `end`, a page at a time from the end. */
  #gap(after, end) {
    const node = button("button.secondary.gap", () => node.ariaBusy || read(), "Show earlier messages");
    const read = async () => {
      const start = Math.max(after, end - PAGE_ACTIONS);
      node.ariaBusy = true;
      try {
        const { actions } = await get(`${conversationPath(this.#id)}/actions`, { after: start, limit: end - start });
        if (!node.isConnected) return;
        end = start;
        this.#fillGap(node, actions, start === after);
      } catch (error) {
        if (node.isConnected) sayProblem(`The earlier messages could not be read. ${explained(error)}`);
      }
      node.ariaBusy = null;
    };
    return node;
  }

  /** What the operator was reading stays where it is. */
  #fillGap(node, actions, isClosed) {
    const scroller = byId("scroller");
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    node.after(...rows(actions));
    if (isClosed && document.activeElement === node) scroller.focus({ preventScroll: true });
    if (isClosed) node.remove();
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
    if (node === this.#markedGap) this.#pointOut();
  }
}
