// The foot of the page: the message box, the notice above it, and what replaces them when the conversation ends.

import { byId, setText } from "../dom.js";
import { load, save } from "../saved.js";
import { t } from "../words.js";

const MAX_CHARACTERS = 100_000; // no server takes more, and most take less

const [form, box] = ["composer", "message"].map(byId);
let hasEnded = false;

export const warn = (text) => setText(byId("notice"), text);
export const typedText = () => box.value;

export function write(text) {
  box.value = text;
  save("draft", text);
}

export function restoreDraft() {
  box.value = load("draft") ?? "";
}

/** Give the customer back what they typed. What a tap sent is not typed text. */
export function takeBack(inputs) {
  const typed = inputs.filter(({ replyTo }) => !replyTo).map(({ payload }) => payload.text);
  write([...typed, box.value].filter(Boolean).join("\n"));
}

export function listenToComposer(send, changed) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const text = box.value.trim().toWellFormed();
    if (!text || hasEnded) return;
    if (text.length > MAX_CHARACTERS) return warn(t("tooLong"));
    write("");
    send(text);
    box.focus();
  };
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  box.oninput = () => {
    save("draft", box.value);
    if (hasEnded) changed();
  };
}

/** `ending` says why the conversation is over, if it is. A box with text in it stays, for whoever is typing there. */
export function paintComposer(ending, forbidsTyping) {
  hasEnded = Boolean(ending);
  setText(byId("reason"), ending ?? "");
  byId("ended").hidden = !hasEnded;
  form.hidden = hasEnded && !box.value;
  form.querySelector("button").disabled = hasEnded;
  box.disabled = forbidsTyping && !hasEnded;
}

/** Keep the keyboard's place when its control goes. The next key must press nothing, so that is never a button. */
export function keepFocus(focused) {
  const isLost = focused === document.body || focused.disabled || !focused.checkVisibility();
  if (!isLost || !document.hasFocus() || !getSelection().isCollapsed) return;
  const opensNoKeyboard = matchMedia("(pointer: fine)").matches;
  const next = hasEnded ? byId("reason") : !box.disabled && opensNoKeyboard ? box : byId("scroller");
  next.focus({ preventScroll: true });
}
