// Showing what is in the outbox: under its own conversation, and in a notice if it was refused in another.

import { bubble } from "../../content.js";
import { button, el } from "../../dom.js";
import { draw, drawRows } from "../../drawing.js";
import { takeBack } from "./composer.js";
import { outbox } from "./outbox.js";
import { noteBody } from "./rows.js";

/** `id` is the conversation that is open, if one is. */
export function paintUnsent(id) {
  const entries = outbox.of(id);
  const isHeldUp = entries.some(({ state }) => state === "retrying");
  const rows = entries.map((entry) => [entry.id, { entry, isHeldUp }]);
  drawRows("outbox", rows, unsentRow);
  const elsewhere = outbox.refusedIn().find((other) => other !== id) ?? null;
  draw("refused", elsewhere, () => elsewhere && notice(elsewhere));
}

function notice(id) {
  return [el("p", {}, "Something that you wrote was not sent."), el("a", { href: `#inbox/${id}` }, "Show it")];
}

function unsentRow({ entry, isHeldUp }) {
  const isNote = entry.kind === "note";
  const shown = isNote ? [el("small", {}, "Internal note"), noteBody(entry.text)] : bubble(entry.text);
  return el(`div.row.${isNote ? "note" : "colleague"}`, {}, shown, status(entry, isHeldUp));
}

function status(entry, isHeldUp) {
  if (entry.state === "stored") return el("small", {}, "Sent");
  if (entry.state !== "refused") {
    return isHeldUp ? el("small.unsent", {}, "Not sent yet. Trying again…") : el("small", {}, "Sending…");
  }
  function edit() {
    outbox.remove(entry.id);
    takeBack(entry);
  }
  return el(
    "small.refused",
    {},
    el("span", {}, `Not sent. ${entry.reason}`),
    button("button", () => outbox.sendAgain(entry), "Send again"),
    button("button", edit, "Edit"),
    button("button", () => outbox.remove(entry.id), "Discard"),
  );
}
