// One tap is one action, and shows that it was taken. All buttons, forms and pickers send through `Taps.sender`.

import { el } from "../dom.js";
import { same } from "../json.js";
import { outbox } from "./outbox.js";

const DOUBLE_TAP_MS = 500;
const REACTION_MS = 350;
const IMPATIENCE_MS = 1500;
const TAKEN_MS = 1000;

// The shield covers the spot of a tap for a moment, so that a second tap lands on nothing, whatever has come there.
const shield = el("div", { id: "shield", hidden: true });
let shieldTimer;
let tappedAt = -Infinity;
let lastPressed = null;

function raiseShield(ms) {
  shield.hidden = false;
  clearTimeout(shieldTimer);
  shieldTimer = setTimeout(() => (shield.hidden = true), ms);
}

function notePress(event) {
  const button = event.target.closest("button");
  if (button?.ariaDisabled === "true") {
    event.preventDefault();
    event.stopPropagation();
  } else if (button) lastPressed = button;
  const isByPointer = event.detail > 0;
  if (isByPointer && (button || event.target === shield)) {
    tappedAt = performance.now();
    Object.assign(shield.style, { left: `${event.clientX}px`, top: `${event.clientY}px` });
    raiseShield(DOUBLE_TAP_MS);
  }
}

/** Enter presses a button again and again for as long as it is held. */
function ignoreRepeat(event) {
  if (event.repeat && event.key === "Enter" && event.target.matches("button")) event.preventDefault();
}

shield.onmousedown = (event) => event.preventDefault(); // the focus stays where it is
document.body.append(shield);
addEventListener("click", notePress, { capture: true });
addEventListener("keydown", ignoreRepeat);

/** New controls are showing. A finger that is already on its way down to the last spot cannot mean one of them. */
export function guardNewControls() {
  const since = performance.now() - tappedAt;
  if (since < IMPATIENCE_MS) raiseShield(Math.max(REACTION_MS, DOUBLE_TAP_MS - since));
}

/** A button shows that its tap is "pending" or was "taken", and meanwhile takes no other. */
function mark(button, state) {
  if (state) button.dataset.tap = state;
  else delete button.dataset.tap;
  button.ariaDisabled = state ? "true" : null;
}

/** Hold `button` while what it has begun is under way, such as finding the location. Gives the same promise. */
export function whileHeld(button, promise) {
  mark(button, "pending");
  return promise.finally(() => mark(button, null));
}

const buttonsOf = (id) => [...document.querySelectorAll(`[data-action="${id}"] button`)];

/** A card's button can be used again. A quick reply or a widget answers once. */
export const isRepeatable = ({ type, payload }) => type === "user_event" || payload.input_type === "postback";

export class Taps {
  #send;
  #changed;
  #answered = new Set();
  /** For each marked button, since when it has been taken, or null while it is pending. */
  #marked = new Map();
  #timer;

  constructor(send, changed) {
    this.#send = send;
    this.#changed = changed;
  }

  /** The callback through which the controls of action `replyTo` send an input. */
  sender(replyTo) {
    return (type, payload, id, isPrivate) => {
      if (isRepeatable({ type, payload })) return this.#press({ type, payload, id, replyTo });
      if (this.#answered.has(replyTo)) return;
      this.#answered.add(replyTo);
      this.#send({ type, payload, id, replyTo, automatic: Boolean(id), isPrivate });
    };
  }

  /** The server has not taken this input, so its controls can be used again. */
  refused({ replyTo, button }) {
    this.#answered.delete(replyTo);
    this.#unmark(buttonsOf(replyTo)[button]);
  }

  /** A button is pending while its input waits, in any tab. It is then taken, until the bot is no longer `busy`. */
  paint(inputs, busy) {
    const waiting = inputs.filter(({ stored }) => !stored).map(({ replyTo, button }) => buttonsOf(replyTo)[button]);
    for (const button of waiting.filter(Boolean)) this.#hold(button);
    for (const [button, since] of this.#marked) {
      if (waiting.includes(button)) continue;
      if (since === null) this.#marked.set(button, performance.now());
      if (since === null || busy || performance.now() - since < TAKEN_MS) mark(button, "taken");
      else this.#unmark(button);
    }
    clearTimeout(this.#timer);
    if (this.#marked.size) this.#timer = setTimeout(this.#changed, TAKEN_MS);
  }

  #press(input) {
    const isSame = ({ replyTo, payload }) => replyTo === input.replyTo && same(payload, input.payload);
    if (outbox.list().some(isSame)) return;
    const button = buttonsOf(input.replyTo).indexOf(lastPressed);
    if (button >= 0) this.#hold(lastPressed);
    this.#send({ ...input, button });
  }

  #hold(button) {
    this.#marked.set(button, null);
    mark(button, "pending");
  }

  #unmark(button) {
    if (this.#marked.delete(button)) mark(button, null);
  }
}
