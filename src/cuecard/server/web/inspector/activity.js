// The activity panel: model requests, running tools, exceptions and the script's log, newest first.

import { byId, el } from "../dom.js";
import { draw, drawRows, fold } from "../drawing.js";

const KEPT_ENTRIES = 1200;
const WHOLE_ENDINGS = { stop: "Ended normally", tool_calls: "Ended to call tools" };
const SHORT_ENDINGS = {
  length: "Cut off at the limit on tokens",
  content_filter: "Stopped by the provider's content filter",
  refusal: "The model refused",
};

const count = (number) => number.toLocaleString("en");
const time = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
const summary = (text) => el("summary", {}, text);

const said = ({ role, text, calls = [], tool, failed }) =>
  el(
    "div.said",
    {},
    el("span.kind", {}, role.replaceAll("_", " ")),
    el(
      "div",
      {},
      tool && el("b", {}, failed ? `${tool} failed` : tool),
      el(failed ? "p.error" : "p", {}, text),
      calls.map((call) => el("code.call", {}, call)),
    ),
  );

const sent = (key, title, { messages, omitted, tools, rest }) =>
  fold(key, summary(`${title}: ${messages.length + omitted}, tools offered: ${tools.length}`), () => [
    omitted > 0 && el("small", {}, `${omitted} after the first are not kept.`),
    messages.map(said),
    tools.length > 0 && said({ role: "tools", text: tools.join(", ") }),
    fold(`${key} rest`, summary("Settings and tool definitions"), () =>
      el("pre.json", {}, JSON.stringify(rest, null, 2)),
    ),
  ]);

/** A request is first under way and then finished, and what is unfolded in it stays so. */
const allSent = (request) => [
  request.earlier.map((one, at) => sent(`${request.id} ${at}`, "Messages sent earlier in this request", one)),
  sent(`${request.id}`, "Messages sent", request),
];

function ending({ finish, attempts }) {
  const words = WHOLE_ENDINGS[finish] ?? SHORT_ENDINGS[finish] ?? "Ended";
  const text = `${words} (${finish})${attempts > 1 ? `, after ${attempts} calls to the provider` : ""}`;
  return el(finish in WHOLE_ENDINGS ? "p.ending" : "p.ending.warning", {}, text);
}

function request(entry) {
  const { id, model, news, reply, thinking, error, usage, seconds } = entry;
  const tokens = usage ? `${count(usage.prompt_tokens)} in · ${count(usage.completion_tokens)} out · ` : "";
  return el(
    "article",
    {},
    el("h3", {}, model || "model", el("small", {}, tokens + time(seconds))),
    news.map(said),
    reply ? [said(reply), ending(entry)] : el("pre.error", {}, error),
    thinking ? fold(`${id} thinking`, summary("Thinking"), () => el("p", {}, thinking)) : null,
    allSent(entry),
  );
}

const exception = ({ subject, error, place, traceback }) =>
  el(
    "article.exception",
    {},
    el("h3", {}, `${subject} failed`, el("small", {}, place)),
    el("pre.error", {}, error),
    traceback && el("pre.traceback", { tabindex: 0, role: "group", "aria-label": "Traceback" }, traceback),
  );

const log = ({ level, text }) =>
  el(
    "article.log",
    {},
    el("div.said", {}, el("span.kind", {}, level === "info" ? "log" : level), el(`code.${level}`, {}, text)),
  );

const underWay = (entry) =>
  entry.kind === "tool"
    ? el("article", {}, el("h3", {}, entry.name, el("small")))
    : el("article", {}, el("h3", {}, entry.model || "model", el("small")), entry.news.map(said), allSent(entry));

function progress({ kind, seconds, received, attempts }) {
  const parts = [kind === "tool" ? "Running" : "Under way", `${Math.floor(seconds)} s`];
  if (attempts > 1) parts.push(`call ${attempts}`);
  if (received > 0) parts.push(`${count(received)} characters`);
  return parts.join(" · ");
}

/** The figures change at each look, so they are written into the rows, which stay. */
function drawRunning(running) {
  const newestFirst = running.toReversed();
  const rows = newestFirst.map(({ seconds, received, ...steady }) => [steady.id, steady]);
  drawRows("running", rows, underWay);
  newestFirst.forEach((entry, at) => {
    byId("running").children[at].querySelector("h3 small").textContent = progress(entry);
  });
}

export class Activity {
  /** The number of the last entry that is shown. */
  after = 0;
  #tokens = 0;
  #seconds = 0;

  constructor() {
    byId("requests").replaceChildren();
  }

  add({ requests, events, running }) {
    const panel = byId("requests");
    for (const entry of [...requests, ...events].sort((one, other) => one.number - other.number)) {
      panel.prepend({ request, exception, log }[entry.kind](entry));
      this.after = entry.number;
    }
    while (panel.children.length > KEPT_ENTRIES) panel.lastChild.remove();
    for (const { usage, seconds } of requests) {
      this.#tokens += usage ? usage.prompt_tokens + usage.completion_tokens : 0;
      this.#seconds += seconds;
    }
    draw("totals", this.#seconds > 0 && `${count(this.#tokens)} tokens · ${time(this.#seconds)}`);
    drawRunning(running);
  }
}
