// The inspector page: it keeps asking about the conversation in the chat beside it, and has the panels drawn.

import { byId } from "../dom.js";
import { load } from "../saved.js";
import { Activity } from "./activity.js";
import { draw } from "../drawing.js";
import { drawState } from "./state.js";

const POLL_MILLISECONDS = 300;

let conversation, activity, settings;

/** An integer that a JavaScript number cannot hold keeps its digits, where the browser can do that. */
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

async function ask(address, options) {
  const response = await fetch(address, options);
  const answer = JSON.parse(await response.text(), exactly);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const complain = ({ message }) => draw("program", `No answer from the server: ${message}`);

const decide = (event, id) =>
  ask(`../conversations/${conversation}/events/${event}?wait=false`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ payload: { id } }),
  }).catch(complain);

async function refresh() {
  if (!activity || conversation !== load("id")) [conversation, activity] = [load("id"), new Activity()];
  const seen = await ask(`conversations/${conversation}?after=${activity.after}`);
  draw("program", seen.program);
  drawState(seen, decide);
  activity.add(seen);
  // The chat reads its title and its looks once, as it loads.
  if (seen.settings !== (settings ?? seen.settings)) byId("chat").contentWindow.location.reload();
  settings = seen.settings;
}

for (;;) {
  if (!document.hidden) await refresh().catch(complain);
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
