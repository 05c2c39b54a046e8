// The panels that show a conversation's stored state, and the problems in the bot's files.

import { button, el } from "../dom.js";
import { draw, drawRows, fold } from "../drawing.js";

const SHORT_VALUE = 44;
const SHORT_TEXT = 200;
const FLOORS = { script: "Script", model: "Model", handoff: "Handoff" };

/** Its first line wraps. The source line and the caret under it must not. */
function problem({ severity, text }) {
  const [heading, ...excerpt] = text.split(/(?=\n)/);
  return el(`pre.${severity}`, {}, el("span", {}, heading), excerpt);
}

const errors = (all) =>
  all.length > 0 && [el("strong", {}, "Not reloaded. The last good version keeps running."), all.map(problem)];

const floor = ({ holder, detail, failure }) => [
  el(
    "div.seats",
    {},
    Object.entries(FLOORS).map(([key, name]) => el(`span.${key}`, { "aria-current": key === holder && "true" }, name)),
  ),
  el("p", {}, detail),
  failure && el("pre.error", {}, failure),
];

const approval = ({ id, call }, decide) =>
  el(
    "div.approval",
    {},
    el("div", {}, el("small", {}, "Waits for approval"), el("code.call", {}, call)),
    button("button", () => decide("approve", id), "Approve"),
    button("button", () => decide("deny", id), "Deny"),
  );

function frame({ kind, name, file, line, first, source, innermost }, key) {
  const heading = [el("span.kind", {}, kind), el("b", {}, name)];
  if (!source) return el(`div.frame.${kind}`, {}, heading);
  const lines = source.map((text, at) => el(first + at === line ? "mark" : "span", { "data-line": first + at }, text));
  const summary = el("summary.frame", {}, heading, el("small", {}, `${file}:${line}`));
  return fold(`frame ${key}`, summary, () => el("pre.source", {}, lines), innermost);
}

function frames(stack) {
  const innermost = stack.find(({ source }) => source);
  return stack.map((one, at) => [`${stack.length - at} ${one.name}`, { ...one, innermost: one === innermost }]);
}

const repair = ({ kind, dialog, detail }) =>
  el("div.frame", {}, el("span.kind", {}, kind.replace("_", " ")), el("b", {}, dialog), el("small", {}, detail));

function value(data, name) {
  const text = JSON.stringify(data);
  const isText = typeof data === "string";
  if (text.length <= (isText ? SHORT_TEXT : SHORT_VALUE)) return el(`code.${typeof data}`, {}, text);
  const summary = el("summary", {}, el("code", {}, text.slice(0, SHORT_TEXT)));
  return fold(`variable ${name}`, summary, () => el("pre", {}, isText ? data : JSON.stringify(data, null, 2)));
}

const variable = (data, name) => el("div.variable", {}, el("code", {}, name), value(data, name));

/** `decide` sends the event that approves or denies a call. */
export function drawState(seen, decide) {
  const ofSeverity = (wanted) => seen.problems.filter(({ severity }) => severity === wanted);
  draw("problems", ofSeverity("error"), errors);
  draw("warnings", ofSeverity("warning"), (all) => all.map(problem));
  draw("floor", seen.floor, floor);
  draw("approvals", seen.approvals, (all) => all.map((one) => approval(one, decide)));
  draw("repairs", seen.repairs, (all) => all.map(repair));
  drawRows("stack", frames(seen.stack), frame);
  drawRows("variables", Object.entries(seen.variables), variable);
}
