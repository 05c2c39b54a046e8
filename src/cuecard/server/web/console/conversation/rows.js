// What an action looks like to an operator. Messages are drawn as in the web chat, but their buttons do nothing.

import { CONTENT } from "../../content.js";
import { el, listed } from "../../dom.js";
import { asText } from "../../json.js";
import { isUpload, link, nameUpload } from "../../media.js";
import { clockTime } from "../format.js";

const SIDES = { user: "customer", bot: "assistant", operator: "colleague" };
const CHANGES = {
  queued: ({ reason }) => `Asked for an operator${reason ? `: ${reason}` : ""}`,
  taken: ({ name }) => `${name} took over`,
  released: ({ name }) => `${name} gave it back to the bot`,
  closed: ({ name }) => `${name} closed it`,
  timed_out: () => "No operator came in time",
  abandoned: ({ name }) => `${name} was away, and no longer holds it`,
};

export const noteBody = (text) => el("div.bubble", { dir: "auto" }, el("p", {}, text));

/** The node for an action, or nothing if it has no place in the transcript. */
export function row(action) {
  const { type, payload, sender, operator } = action;
  try {
    if (type === "takeover") return event(action, CHANGES[payload.change](payload));
    if (type === "side_effect")
      return event(action, `${payload.type === "tag" ? "Tagged" : "Untagged"} ${payload.data}`);
    if (type === "note")
      return message(action, "note", ["Internal note by ", el("bdi", {}, operator)], noteBody(payload.text));
    const shown = CONTENT[type] && content(action);
    const speaker = el("bdi", {}, operator ?? (sender === "user" ? "Customer" : "Bot"));
    return shown ? message(action, SIDES[sender], speaker, shown) : null;
  } catch {
    // A script can put anything in a payload, and the rest of the conversation must still show.
    return event(action, "Something that the console cannot show");
  }
}

const time = (action) => el("time", { datetime: action.time }, clockTime(action.time));
const event = (action, text) => el("p.presence", {}, el("bdi", {}, text), " · ", time(action));

function message(action, side, speaker, shown) {
  const caption = el("small", {}, el("span", {}, speaker, " · ", time(action)));
  const node = el(`div.row.${side}`, { "data-action": action.id }, caption, shown);
  for (const control of node.querySelectorAll("button")) control.disabled = true;
  return node;
}

function content({ type, payload }) {
  if (type === "user_message") return CONTENT.user_message({ text: payload.title || payload.text });
  if (type === "user_attachment" && isUpload(payload.url)) return upload(payload);
  if (payload.template_type === "input_method") {
    return el("small.offered", {}, `Shows a widget: ${asText(payload.input_method.type).replaceAll("_", " ")}`);
  }
  const replies = listed(payload.quick_replies).map((reply) => asText(reply.title ?? reply.content_type ?? reply));
  return [CONTENT[type](payload), replies.length > 0 && el("small.offered", {}, `Offers: ${replies.join(" · ")}`)];
}

/** The chat only names a file that is no picture, since its sender has it. An operator needs to save it. */
function upload(payload) {
  const { type, url, caption } = payload;
  if (caption) nameUpload(url, caption);
  const save = el("div.bubble", {}, link(url, "Save ", el("bdi", {}, caption ?? "the file")));
  return [type === "image" && CONTENT.user_attachment(payload), save];
}
