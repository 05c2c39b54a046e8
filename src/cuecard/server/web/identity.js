// Who the customer is. In the frame that widget.js makes, the host page hands over their token; elsewhere there is none.
// A token is kept in memory only, and what is stored for one customer is erased when another takes their place.

import { claimsOf, customerOf } from "./embed/claims.js";
import { HostStorage, ownStorage } from "./embed/storage.js";
import { ROOT } from "./root.js";

const RENEW_SECONDS = 30; // before a token expires
const ANSWER_SECONDS = 10;
// A conversation's id is a password, so it goes in a header, which proxies do not log.
const CONVERSATION = /^(conversations|\.\.\/operator\/conversations)\/([^/?]+)/;

// The server lets only the allowed origins frame this page, so a parent with this origin is one of them.
const host = parent === window ? null : new URLSearchParams(location.search).get("host");
const CHAT = `cuecard ${ROOT.pathname} `;
const SITE = `${CHAT}${host} `;
const isOnAnotherSite = parent !== window && !frameElement;

const listeners = [];
let token = null;
let customer; // the token's `sub`, `null` for a visitor, and undefined until the host page has said
let renewAt = Infinity;
let asking; // the question to the host page that is open, with its `promise` and `resolve`

/** Settles once the token, if there is one, has come. Nothing may be stored or requested before that. */
export const ready = host ? askForToken() : Promise.resolve();

/** `localStorage`, or what stands in for it. Outside the widget's frame, it is null where it is forbidden. */
export let storage = ownStorage();

/** The key under which to store `name`. It differs for each signed-in customer. */
export const storageKey = (name) => (host ? `${SITE}${JSON.stringify(customer)} ${name}` : CHAT + name);

/** Hear that another customer has signed in, or that this one has signed out. The page must drop what it shows. */
export function onChange(callback) {
  listeners.push(callback);
}

/** For the console, which has no host page and asks the operator for a token itself. */
export function useToken(given) {
  token = given;
}

/** `fetch` with the customer's token, renewed if need be. It is aborted rather than sent in another customer's name. */
export async function request(url, options = {}) {
  await ready;
  const sender = customer;
  const send = () => {
    if (customer !== sender) throw new DOMException("The customer has changed.", "AbortError");
    const headers = new Headers(options.headers);
    const isOurs = new URL(url, location.href).origin === location.origin;
    if (isOurs && token) headers.set("Authorization", `Bearer ${token}`);
    if (isOurs && isOnAnotherSite) headers.set("Cuecard-Framed", "1"); // so it is not trusted for being on loopback
    const id = CONVERSATION.exec(url)?.[2];
    if (id) headers.set("Cuecard-Conversation", id);
    return fetch(id ? url.replace(CONVERSATION, "$1/-") : url, { ...options, headers });
  };
  if (Date.now() >= renewAt) {
    renewAt = Infinity;
    await renew();
  }
  const used = token;
  const response = await send();
  if (response.status !== 401 || !used || !host) return response;
  if (token === used) await renew();
  return token === used ? response : send();
}

function renew() {
  return Promise.race([askForToken(), new Promise((resolve) => setTimeout(resolve, 1000 * ANSWER_SECONDS))]);
}

function askForToken() {
  asking ??= Promise.withResolvers();
  parent.postMessage({ cuecard: customer === undefined ? "ready" : "renew" }, host);
  return asking.promise;
}

/** A token that is about to expire as it arrives shows that this device's clock is wrong. A 401 will then tell. */
function renewalTime(given) {
  const time = 1000 * (claimsOf(given).exp - RENEW_SECONDS);
  return time > Date.now() ? time : Infinity;
}

function adopt(given) {
  const previous = customer;
  if (given !== token) renewAt = renewalTime(given);
  token = given;
  customer = customerOf(given);
  if (previous === customer) return;
  eraseOthers();
  if (previous !== undefined) for (const listener of listeners) listener();
}

/** Erase what is stored for anyone else on this site. */
function eraseOthers() {
  for (const key of Object.keys(storage)) {
    if (key.startsWith(SITE) && !key.startsWith(storageKey(""))) storage.removeItem(key);
  }
}

function keepOnHost(entries) {
  parent.postMessage({ cuecard: "keep", customer, entries }, host);
}

if (host) {
  document.documentElement.classList.add("embedded");
  addEventListener("message", ({ source, origin, data }) => {
    if (source !== parent || origin !== host || data?.cuecard !== "token") return;
    storage ??= new HostStorage(data.entries, keepOnHost);
    adopt(data.token || null);
    asking?.resolve();
    asking = null;
    parent.postMessage({ cuecard: "adopted", customer }, host);
  });
  addEventListener("keydown", (event) => {
    const isFree = !event.defaultPrevented && !event.isComposing && !document.querySelector("dialog[open]");
    if (event.key === "Escape" && isFree) parent.postMessage({ cuecard: "close" }, host);
  });
}
