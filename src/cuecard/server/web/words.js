// The page's own words, in the first of the browser's languages that it has.
// Each file in words/ maps keys to a text in every language. A text's `{name}` stands for a value.

import chat from "./words/chat.js";
import content from "./words/content.js";
import reasons from "./words/reasons.js";
import widgets from "./words/widgets.js";

const LANGUAGES = ["en", "nl", "de", "fr", "es", "pt"];
const WORDS = { ...chat, ...content, ...reasons, ...widgets };

const preferred = navigator.languages.map((tag) => tag.split("-")[0].toLowerCase());
export const language = preferred.find((one) => LANGUAGES.includes(one)) ?? "en";

/** For numbers and dates. A browser's own tag can be one that `Intl` refuses, as "en-US@posix" is. */
export const locale = isWellFormed(navigator.language) ? navigator.language : language;

function isWellFormed(tag) {
  try {
    return Boolean(new Intl.Locale(tag));
  } catch {
    return false;
  }
}

/** The text for `key`, with its `{name}`s filled in from `values`. */
export function t(key, values = {}) {
  return WORDS[key][language].replace(/\{(\w+)\}/g, (_, name) => values[name]);
}
