// The console's requests. One that is refused for its token waits until the operator has signed in again.

import { Refusal, call } from "../chat/api.js";
import { el } from "../dom.js";
import { request } from "../identity.js";
import { operator, signIn, whenSignedIn } from "./operator.js";

const CHANGE_PATIENCE_MS = 15_000; // the server answers a change within ten seconds

export const conversationPath = (id) => `operator/conversations/${encodeURIComponent(id)}`;

/** Whether the server has said no, as opposed to being away or busy. */
export const isFinal = (error) => error.status >= 400 && error.status < 500 && ![408, 429].includes(error.status);

/** Why a request failed, as a sentence. */
export function explained(error) {
  const reason = error.body?.error;
  if (!reason) return "The server did not answer.";
  return error.body.operator ? `${reason}.` : `${reason[0].toUpperCase()}${reason.slice(1)}.`;
}

export async function asOperator(attempt) {
  while (true) {
    await whenSignedIn();
    try {
      return await attempt();
    } catch (error) {
      if (error.status !== 401) throw error;
      await signIn();
    }
  }
}

function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `../${path}?${new URLSearchParams(given)}`;
}

export const get = (path, query = {}, options = {}) => asOperator(() => call(address(path, query), options));

/** `change` is `takeover`, `renew`, `reply`, `notes`, `release` or `close`. */
export function post(id, change, fields = {}) {
  const options = { body: { name: operator.name, ...fields }, patienceMs: CHANGE_PATIENCE_MS };
  return asOperator(() => call(`../conversations/${id}/${change}`, options));
}

/** Save what a route gives as a file. A plain link would not carry the token. */
export function download(path, query, name) {
  return asOperator(async () => {
    const response = await request(address(path, query));
    if (!response.ok) throw new Refusal(response, await response.json().catch(() => null));
    const href = URL.createObjectURL(await response.blob());
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
