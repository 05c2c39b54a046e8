// Choosing a file to send. It travels in its URL, which the server replaces with an address.

import { el } from "./dom.js";
import { t } from "./words.js";

const MAX_FILE_BYTES = 700_000; // as base64, this fits in a request
const MAX_IMAGE_PIXELS = 1280;

/** An input that is clicked to choose a file. `chosen` gets the promise of a `user_attachment`'s payload. */
export function fileChooser(type, chosen) {
  const input = el("input", { type: "file", accept: type !== "file" && `${type}/*`, change });
  function change() {
    const [file] = input.files;
    input.value = ""; // or choosing the same file again would be no change
    if (file) chosen(attachment(type, file));
  }
  return input;
}

async function attachment(type, original) {
  if (!original.size) throw new Error(t("file_empty"));
  const file = type === "image" ? await photo(original) : original;
  // Sound and video share their containers, so a browser may give a recording either type, or none.
  if ((type === "audio" || type === "video") && !/^(audio\/|video\/|$)/.test(file.type)) {
    throw new Error(t(`not_${type}`));
  }
  if (file.size > MAX_FILE_BYTES) throw new Error(t("file_too_large", { limit: MAX_FILE_BYTES / 1000 }));
  return { type, url: await dataUrl(file), caption: original.name };
}

/** The file if it holds a picture, scaled down if it is too large to send. */
async function photo(file) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(t("not_image"));
  });
  if (file.size <= MAX_FILE_BYTES) return file;
  const scale = Math.min(1, MAX_IMAGE_PIXELS / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  const context = canvas.getContext("2d");
  context.fillStyle = "white"; // JPEG has no transparency
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.7 });
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(t("file_unreadable")));
    reader.readAsDataURL(file);
  });
}
