// Quick replies: a text, or the offer to share a location or a file.

import { fileChooser } from "./attachments.js";
import { whileHeld } from "./chat/taps.js";
import { button } from "./dom.js";
import { picture } from "./media.js";
import { locate } from "./widgets.js";

export function quickReply({ content_type: kind, title, image_url }, send, warn) {
  const deliver = (type, coming) =>
    whileHeld(chip, coming).then(
      (payload) => send(type, payload),
      ({ message }) => warn(message),
    );
  const chooser = fileChooser(kind, (coming) => deliver("user_attachment", coming));
  function click() {
    if (kind === "text") send("user_message", { text: String(title) });
    else if (kind === "location") deliver("user_location", locate());
    else chooser.click();
  }
  const chip = button("button.chip", click, picture(image_url), title);
  return chip;
}
