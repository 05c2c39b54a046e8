// Beside the conversation: who the customer is, their tags, and what the tools did.

import { byId, el, setText } from "../../dom.js";
import { draw, drawRows, fold } from "../../drawing.js";
import { asText } from "../../json.js";
import { customerName } from "../format.js";

const FIELDS = { email: "Email", phone: "Phone", locale: "Language", timezone: "Time zone", frontend: "Channel" };

const none = (text) => el("p.none", {}, text);
const fact = ([label, value]) => [el("dt", {}, label), el("dd", {}, el("bdi", {}, value))];

/** `details` is null while they are being read. */
export function paintDetails(details) {
  const { id, key, user_id, customer = {}, tags, tools } = details ?? {};
  const name = customer.name || [customer.first_name, customer.last_name].filter(Boolean).join(" ");
  setText(byId("customer-name"), details ? name || customerName(details) : "Loading…");
  const facts = [
    ["Name", name],
    ["User id", details && (user_id ?? "None (a visitor)")],
    ...Object.entries(FIELDS).map(([field, label]) => [label, customer[field]]),
    ["Number", key],
  ];
  const known = facts.filter(([, value]) => value);
  draw("customer", known, () => known.map(fact));
  draw("tags", tags ?? null, () => (tags?.length === 0 ? none("None") : tags?.map((tag) => el("bdi.tag", {}, tag))));
  const calls = tools?.map((use, at) => [`${id} ${at}`, use]) ?? [];
  drawRows("tools", tools?.length === 0 ? [["none", null]] : calls, toolUse);
}

function toolUse(use, key) {
  if (!use) return none("No tool has been called.");
  const outcome = use.failed ? el("span.failed", {}, "failed") : use.result === null && el("span", {}, "open");
  return fold(key, el("summary", {}, el("code", {}, use.name), " ", outcome), () => [
    use.arguments !== null && [el("small", {}, "Arguments"), el("pre", {}, asText(use.arguments))],
    use.result !== null && [el("small", {}, "Result"), el("pre", {}, use.result)],
  ]);
}

/** On a narrow screen they take the place of the messages. */
export function showDetails(isShown) {
  byId("show-details").ariaExpanded = byId("conversation").classList.toggle("with-details", isShown);
}

byId("show-details").onclick = () => showDetails(byId("show-details").ariaExpanded !== "true");
