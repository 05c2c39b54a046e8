// Items to choose from: one by a tap, or several by checkboxes.

import { button, el, listed } from "../dom.js";
import { asText, same } from "../json.js";
import { picture } from "../media.js";
import { t } from "../words.js";
import { Entry } from "./entry.js";
import { form } from "./form.js";

const face = ({ title, subtitle, image_url }) => [
  picture(image_url),
  el("span", {}, title, subtitle != null && el("small", {}, asText(subtitle))),
];

/** A checkbox for each `{title, value}`. `chosen()` gives the items that are ticked. */
export function checkboxes(items, ticked) {
  const isTicked = ({ value }) => listed(ticked).some((one) => same(one, value));
  const boxes = items.map((item) => el("input", { type: "checkbox", checked: isTicked(item) }));
  return {
    boxes,
    nodes: items.map((item, at) => el("label.option", {}, boxes[at], face(item))),
    chosen: () => items.filter((_, at) => boxes[at].checked),
  };
}

function asItem(given) {
  const item = given?.constructor === Object ? given : { title: given };
  return { value: item.title, ...item, title: asText(item.title ?? item.value) };
}

export function itemPicker(config, answer, question) {
  const items = listed(config.items).map(asItem);
  if (config.mode !== "multiple") {
    const tag = ({ value }) => (same(value, config.default_value) ? "button.option.suggested" : "button.option");
    return items.map((item) => button(tag(item), () => answer(item.title, item.value), face(item)));
  }
  const { boxes, nodes, chosen } = checkboxes(items, config.default_value);
  const [least, most] = [config.min_items ?? 1, config.max_items ?? items.length];
  function problem() {
    if (chosen().length < least) return t("choose_minItems", { limit: least });
    return chosen().length > most ? t("choose_maxItems", { limit: most }) : null;
  }
  const entry = new Entry([], boxes, { problem });
  const all = (key) => chosen().map((item) => item[key]);
  const submit = () => answer(all("title").join(", ") || t("none"), all("value"));
  return form(config, question, [entry], entry.grouped({}, nodes), submit);
}
