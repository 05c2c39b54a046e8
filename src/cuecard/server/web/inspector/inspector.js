// The inspector page: it keeps asking about the conversation in the chat beside it, and redraws what has changed.

import { byId, el } from "../dom.js";
import { load } from "../saved.js";

const POLL_MILLISECONDS = 300;
const SHORT_VALUE = 44;
const FLOORS = { script: "Script", model: "Model", handoff: "Handoff" };

const drawn = new Map();
let conversation;
let requests = [];

/** Leave a panel alone unless its data has changed, so that what is unfolded or selected stays so. */
function draw(id, data, render) {
  if (drawn.get(id) === JSON.stringify(data)) return;
  drawn.set(id, JSON.stringify(data));
  byId(id).replaceChildren(...el("div", {}, render(data)).childNodes);
}

const problems = (all) => [
  all.some(({ severity }) => severity === "error") &&
    el("strong", {}, "Not reloaded. The last good version keeps running."),
  all.map(({ severity, text }) => el(`pre.${severity}`, {}, text)),
];

const floor = ({ holder, detail, failure }) => [
  el(
    "div.seats",
    {},
    Object.entries(FLOORS).map(([key, name]) => el(`span.${key}`, { "aria-current": key === holder && "true" }, name)),
  ),
  el("p", {}, detail),
  failure && el("pre.error", {}, failure),
];

const stack = (frames) =>
  frames.map(({ kind, name, file, line, first, source }, depth) => {
    const heading = [el("span.kind", {}, kind), el("b", {}, name)];
    if (!source) return el(`div.frame.${kind}`, {}, heading);
    const lines = source.map((text, at) =>
      el(first + at === line ? "mark" : "span", { "data-line": first + at }, text),
    );
    const summary = el("summary.frame", {}, heading, el("small", {}, `${file}:${line}`));
    return el(
      "details",
      { open: depth === frames.findIndex((frame) => frame.source) },
      summary,
      el("pre.source", {}, lines),
    );
  });

const repairs = (all) =>
  all.map(({ kind, dialog, detail }) =>
    el("div.frame", {}, el("span.kind", {}, kind.replace("_", " ")), el("b", {}, dialog), el("small", {}, detail)),
  );

function value(data) {
  const text = JSON.stringify(data);
  if (text.length <= SHORT_VALUE || typeof data === "string") return el(`code.${typeof data}`, {}, text);
  return el(
    "details",
    {},
    el("summary", {}, el("code", {}, text.slice(0, 200))),
    el("pre", {}, JSON.stringify(data, null, 2)),
  );
}

const variables = (all) =>
  Object.entries(all).map(([name, data]) => el("div.variable", {}, el("code", {}, name), value(data)));

const count = (number) => number.toLocaleString("en");
const time = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
const said = ({ role, text, calls }) =>
  el(
    "div.said",
    {},
    el("span.kind", {}, role),
    el(
      "div",
      {},
      el("p", {}, text),
      calls.map((call) => el("code.call", {}, call)),
    ),
  );

function request({ model, messages, omitted, tools, reply, error, usage, seconds }) {
  const tokens = usage ? `${count(usage.prompt_tokens)} in · ${count(usage.completion_tokens)} out · ` : "";
  return el(
    "article",
    {},
    el("h3", {}, model || "model", el("small", {}, tokens + time(seconds))),
    messages.slice(-1).map(said),
    reply ? said(reply) : el("pre.error", {}, error),
    el(
      "details",
      {},
      el("summary", {}, `Messages sent: ${messages.length + omitted}, tools offered: ${tools.length}`),
      omitted > 0 && el("small", {}, `${omitted} after the first are not kept.`),
      messages.map(said),
      tools.length > 0 && said({ role: "tools", text: tools.join(", "), calls: [] }),
    ),
  );
}

function totals(all) {
  const tokens = all.reduce((sum, { usage }) => sum + (usage ? usage.prompt_tokens + usage.completion_tokens : 0), 0);
  return all.length > 0 && `${count(tokens)} tokens · ${time(all.reduce((sum, { seconds }) => sum + seconds, 0))}`;
}

async function refresh() {
  if (conversation !== load("id")) {
    [conversation, requests] = [load("id"), []];
    byId("requests").replaceChildren();
  }
  const response = await fetch(`conversations/${conversation}?after=${requests.at(-1)?.number ?? 0}`);
  const seen = await response.json();
  if (!response.ok) throw new Error(seen.error);
  requests.push(...seen.requests);
  for (const one of seen.requests) byId("requests").prepend(request(one));
  draw("totals", requests.length, () => totals(requests));
  draw("program", seen.program, (text) => text);
  const panels = { problems, floor, stack, repairs, variables };
  for (const [id, render] of Object.entries(panels)) draw(id, seen[id], render);
}

for (;;) {
  if (!document.hidden)
    await refresh().catch(({ message }) => draw("program", `No answer from the server: ${message}`, (text) => text));
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
