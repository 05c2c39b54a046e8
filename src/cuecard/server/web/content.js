// What an action looks like. `send(type, payload)` gives the conversation an input.

import { button, el, listed } from "./dom.js";
import { asText } from "./json.js";
import { markdown } from "./markdown.js";
import { isUpload, link, nameUpload, picture, withSource } from "./media.js";
import { t } from "./words.js";

export const bubble = (text, parts) => el("div.bubble.prose", { dir: "auto" }, markdown(text, parts));
const plain = (text) => el("div.bubble", { dir: "auto" }, el("p", {}, text));

/** What a button of a template does, on whatever is given as its face. */
export function control({ type, url, event, payload, title }, send, face = title) {
  if (type === "phone_number") return link(`tel:${payload}`, face);
  if (url) return link(url, face);
  if (event) return button("button", () => send("user_event", { name: event, payload }), face);
  const postback = { text: asText(payload ?? title), input_type: "postback", title: asText(title) };
  return button("button", () => send("user_message", postback), face);
}

function card({ title, subtitle, text, text_parts, image_url, buttons, default_action }, send) {
  const heading =
    title && el("strong", {}, default_action ? control({ title, ...default_action }, send, title) : title);
  const controls = listed(buttons).map((one) => control(one, send));
  return el(
    "div.card",
    {},
    picture(image_url),
    el("div.about.prose", {}, heading, subtitle && el("small", {}, subtitle), markdown(text, text_parts)),
    controls.length > 0 && el("div.controls", {}, controls),
  );
}

function template(payload, send) {
  const kind = payload.template_type;
  if (kind !== "list" && kind !== "gallery") return card(payload.card ?? payload, send);
  return el(
    `div.${kind}`,
    { tabindex: kind === "gallery" && 0 },
    listed(payload.elements).map((one) => card(one, send)),
  );
}

function media({ kind, url, caption, caption_parts, alt, preview_image }) {
  const label = alt ?? caption;
  let shown;
  if (kind === "image") {
    shown = picture(url, label ?? t("image"));
  } else if (kind === "audio" || kind === "video") {
    shown = el(kind, { controls: true, preload: "metadata", "aria-label": label });
    withSource(shown, "src", url);
    withSource(shown, "poster", preview_image);
  } else {
    shown = [picture(preview_image), el("div.controls", {}, link(url, kind === "web" ? url : t("open_file")))];
  }
  return el("figure.card", {}, caption && el("figcaption.about.prose", {}, markdown(caption, caption_parts)), shown);
}

/** A customer's own file. One with an address elsewhere is only named, so that the page loads nothing from there. */
function attachment({ type, url, caption }) {
  if (caption && isUpload(url)) nameUpload(url, caption);
  const isOwn = isUpload(url) || url.startsWith("data:");
  return type === "image" && isOwn ? media({ kind: type, url, alt: caption }) : plain(caption ?? url);
}

/** The articles that a message rests on. */
function sourceList(sources) {
  const item = ({ source, title, url }) => {
    const name = asText(title || source);
    return el("li", {}, /^https?:\/\//i.test(url) ? link(url, name) : name);
  };
  return el("div.sources", {}, el("small", {}, t("sources")), el("ul", {}, sources.map(item)));
}

function message({ message: text, message_parts, sources }) {
  const shown = bubble(text, message_parts);
  return sources?.length ? [shown, sourceList(sources)] : shown;
}

/** A link to a map, since a map's tiles would have to come from elsewhere. */
function place({ lat, lon, zoom = 15, caption }, send) {
  const url = `https://www.openstreetmap.org/?mlat=${lat}&mlon=${lon}#map=${zoom}/${lat}/${lon}`;
  const subtitle = `${lat.toFixed(5)}, ${lon.toFixed(5)}`;
  return card({ title: caption ?? t("location"), subtitle, buttons: { title: t("open_map"), url } }, send);
}

function contact({ name, org, phones, emails, urls, addresses, birthday }) {
  // Each field is a text, or a map of its parts beside a `type` such as "work".
  const words = (field) =>
    field && typeof field === "object"
      ? (field.formatted_name ??
        Object.keys(field)
          .flatMap((key) => (key === "type" ? [] : field[key]))
          .join(" "))
      : field;
  const links = (fields, scheme) =>
    listed(fields)
      .map(words)
      .map((text) => link(scheme + text, text));
  const details = [org, addresses, birthday].flatMap(listed).map((field) => el("small", {}, words(field)));
  return el(
    "div.card",
    {},
    el("div.about", {}, el("strong", {}, words(name)), details),
    el("div.controls", {}, links(phones, "tel:"), links(emails, "mailto:"), links(urls, "")),
  );
}

/** By the action's type. The types that are missing show nothing. */
export const CONTENT = {
  text: message,
  media,
  location: place,
  contact,
  template,
  user_message: ({ text }) => text && plain(text),
  user_location: place,
  user_attachment: attachment,
};
