// Building the page from nodes, so that no text is ever read as HTML.

import { load } from "./saved.js";

const UPLOAD = /^uploads\/[0-9a-f]{32}$/; // relative to the conversation
const LINKS = ["http:", "https:", "mailto:", "tel:"];
const SOURCES = ["http:", "https:", "data:"];

export const byId = (id) => document.getElementById(id);
export const listed = (value) => [value ?? []].flat();
const present = (value) => value != null && value !== false;

/** An element. `tag` may carry classes, as in "p.note"; an attribute that is a function is a listener. */
export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  for (const one of classes) node.classList.add(one);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (present(value)) node.setAttribute(key, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (present(child)) node.append(child);
  return node;
}

export const isUpload = (address) => UPLOAD.test(address);

function allowed(given, protocols) {
  const address = isUpload(given) ? `conversations/${load("id")}/${given}` : given;
  const url = address && URL.canParse(address, location.href) ? new URL(address, location.href) : null;
  return protocols.includes(url?.protocol) ? url.href : null;
}

/** An address that is fit to load as media, or null. */
export const source = (address) => allowed(address, SOURCES);

/** A link, or only its content if following it could run code. */
export function link(address, ...children) {
  const href = allowed(address, LINKS);
  return href ? el("a", { href, target: "_blank", rel: "noopener noreferrer" }, children) : el("span", {}, children);
}

export const picture = (address, alt = "") => source(address) && el("img", { src: source(address), alt });

export const button = (tag, click, ...children) => el(tag, { type: "button", click }, children);
