// The page's fixed words in the customer's language, and the bot's title, colour and picture.

import { byId } from "../dom.js";
import { withSource } from "../media.js";
import { language, t } from "../words.js";
import { call, persevere } from "./api.js";
import { palette } from "./colors.js";

/** In index.html, these attributes hold the key of an element's text, label or placeholder. */
const TRANSLATED = { "data-text": "textContent", "data-label": "ariaLabel", "data-placeholder": "placeholder" };

export function translatePage() {
  document.documentElement.lang = language;
  for (const [attribute, property] of Object.entries(TRANSLATED)) {
    for (const node of document.querySelectorAll(`[${attribute}]`)) node[property] = t(node.getAttribute(attribute));
  }
}

export async function showBot() {
  const ask = (failures) => call("about", { failures });
  const { title, color, picture } = await persevere(ask);
  if (title) document.title = byId("title").textContent = title;
  withSource(byId("picture"), "src", picture);
  withSource(byId("icon"), "href", picture);
  for (const [name, value] of Object.entries(color ? palette(color) : {})) {
    document.documentElement.style.setProperty(name, value);
  }
}
