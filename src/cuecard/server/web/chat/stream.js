// Reading a conversation's event stream. An `EventSource` would send no token, and would not notice silence.

import { request } from "../identity.js";
import { parse } from "../json.js";
import { Refusal, deadline } from "./api.js";

const KEEPALIVE_SECONDS = 3;
export const SILENCE_MS = 7000;

/** The events at a conversation's `path` past action `after`, as `{ name, data }`, or "alive". It ends by throwing. */
export async function* readStream(path, after, signal) {
  const silence = deadline(SILENCE_MS, signal);
  try {
    const address = `${path}/actions?after=${after}&keepalive=${KEEPALIVE_SECONDS}`;
    const response = await request(address, { headers: { Accept: "text/event-stream" }, signal: silence.signal });
    if (!response.ok) throw new Refusal(response);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    while (true) {
      const { value, done } = await reader.read();
      if (done) throw new Error("The stream has ended.");
      silence.extend();
      const blocks = (unfinished + value).split("\n\n");
      unfinished = blocks.pop();
      for (const block of blocks) {
        signal.throwIfAborted();
        yield parseEvent(block);
      }
    }
  } finally {
    silence.end();
  }
}

function parseEvent(block) {
  const lines = block.split("\n");
  const field = (name) => lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
  return field("event") ? { name: field("event"), data: parse(field("data")) } : { name: "alive" };
}
