// Requests to the server, each with a deadline, and trying them again.

import { request } from "../identity.js";
import { parse, stringify } from "../json.js";

const PATIENCE_MS = 4000;
const SLOWEST_BYTES_PER_MS = 10;
const LONGEST_RETRY_SECONDS = 5;

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-"); // `randomUUID` needs HTTPS

/** An answer of the server that is no success. `body` is its JSON, where that has been read. */
export class Refusal extends Error {
  constructor(response, body) {
    super(`The server answered ${response.status}.`);
    this.status = response.status;
    this.body = body;
    this.retrySeconds = Number(response.headers.get("Retry-After"));
  }
}

/** A `signal` that aborts with `outer`, or `ms` after the last `extend`. A frozen server fails no request by itself. */
export function deadline(ms, outer) {
  const controller = new AbortController();
  const abort = () => controller.abort();
  let timer;
  function extend() {
    clearTimeout(timer);
    timer = setTimeout(abort, ms);
  }
  function end() {
    clearTimeout(timer);
    outer?.removeEventListener("abort", abort);
    abort();
  }
  outer?.addEventListener("abort", abort);
  extend();
  return { signal: controller.signal, extend, end };
}

/** GET some JSON, or POST `body`. After `failures`, it waits longer, so that a slow server is still heard. */
export async function call(path, { body, signal, failures = 0, patienceMs = PATIENCE_MS } = {}) {
  const json = body && stringify(body);
  const post = json && { method: "POST", headers: { "Content-Type": "application/json" }, body: json };
  const patience = patienceMs * Math.min(failures + 1, 8) + (json?.length ?? 0) / SLOWEST_BYTES_PER_MS;
  const limit = deadline(patience, signal);
  try {
    const response = await request(path, { ...post, signal: limit.signal });
    if (!response.ok) throw new Refusal(response, await response.json().catch(() => null));
    return response.status === 204 ? null : parse(await response.text());
  } finally {
    limit.end();
  }
}

/** Wait before the next try: for as long as the server asked, or longer after each failure, or until `online`. */
export function backOff(error, failures) {
  const seconds = error.retrySeconds || Math.min(2 ** failures / 4, LONGEST_RETRY_SECONDS) * (0.5 + Math.random());
  return new Promise((resolve) => {
    const timer = setTimeout(resume, seconds * 1000);
    function resume() {
      clearTimeout(timer);
      removeEventListener("online", resume);
      resolve();
    }
    addEventListener("online", resume);
  });
}

/** Give what `attempt(failures)` gives once it works, or nothing once `signal` aborts. `failed` hears each error. */
export async function persevere(attempt, failed, signal) {
  for (let failures = 0; !signal?.aborted; failures++) {
    try {
      return await attempt(failures);
    } catch (error) {
      if (signal?.aborted) return;
      failed?.(error);
      await backOff(error, failures);
    }
  }
}
