// Quick replies: a text, or the offer to share a location or a file.

import { button, el, picture } from "./dom.js";
import { locate } from "./widgets.js";

const MAX_FILE_BYTES = 700_000; // as base64, this fits in a request
const MAX_IMAGE_PIXELS = 1280;

/** A photo is scaled down to fit. The file travels in its URL, which the server replaces with an address. */
async function attachment(type, original) {
  let file = original;
  if (type === "image" && file.size > MAX_FILE_BYTES) {
    const image = await createImageBitmap(file);
    const scale = Math.min(1, MAX_IMAGE_PIXELS / Math.max(image.width, image.height));
    const canvas = new OffscreenCanvas(image.width * scale, image.height * scale);
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white" }); // JPEG has no transparency
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.drawImage(image, 0, 0, canvas.width, canvas.height);
    file = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.7 });
  }
  if (file.size > MAX_FILE_BYTES) throw new Error(`That file is too large. The limit is ${MAX_FILE_BYTES / 1000} KB.`);
  const reader = new FileReader();
  await new Promise((onload, fail) =>
    Object.assign(reader, { onload, onerror: () => fail(reader.error) }).readAsDataURL(file),
  );
  return { type, url: reader.result, caption: original.name };
}

export function quickReply({ content_type: kind, title, image_url }, send, warn) {
  const deliver = (type, coming) =>
    coming.then(
      (payload) => send(type, payload),
      ({ message }) => warn(message),
    );
  const change = () => deliver("user_attachment", attachment(kind, chooser.files[0]));
  const chooser = el("input", { type: "file", accept: kind !== "file" && `${kind}/*`, change });
  function click() {
    if (kind === "text") send("user_message", { text: String(title) });
    else if (kind === "location") deliver("user_location", locate());
    else chooser.click();
  }
  return button("button.chip", click, picture(image_url), title);
}
