// The chat page: what the session hears goes on the screen, and what the user does goes to the session.

import { CONTENT, bubble } from "./content.js";
import { byId, el, listed } from "./dom.js";
import { onChange, ready, request } from "./identity.js";
import { picture } from "./media.js";
import { Pacer } from "./pacing.js";
import { quickReply } from "./replies.js";
import { load, save, watch } from "./saved.js";
import { Session, outbox } from "./session.js";
import { widget } from "./widgets.js";
import { forgetDraft } from "./widgets/drafts.js";

const ENDINGS = {
  closed: "This conversation has ended.",
  failed: "Sorry, something went wrong on our side.",
  deleted: "This conversation has been deleted.",
};
const [log, offers, message] = ["log", "offers", "message"].map(byId);
const pacer = new Pacer();
let session;
// `shown` is the number of the last action on the screen, `offered` that of the bot's last, and `cleared` that of the
// last to remove the offers. `draft` is the bot's provisional text.
let view;

function begin() {
  session?.close();
  pacer.hurry();
  view = { state: "busy", shown: 0, offered: 0, draft: "", typing: false, obstacle: "Connecting…", inputs: null };
  log.replaceChildren();
  offers.replaceChildren();
  warn("");
  const resumed = load("id");
  session = new Session({
    action: receive,
    text: (text) => pacer.add(() => update({ draft: view.draft + text })),
    reset: () => pacer.add(() => update({ draft: "" })),
    status(state) {
      if (state === "deleted" && resumed && !view.shown) return restart();
      pacer.add(() => update({ state, draft: "" }));
    },
    connection: (obstacle) => update({ obstacle }),
    outbox: update,
    refused(input, reason) {
      takeBack([input]);
      warn(reason);
    },
  });
  update();
}

function restart() {
  takeBack(outbox());
  save("outbox", []);
  save("id", null);
  forgetDraft();
  begin();
}

function receive(action, live, input) {
  const { type, delay, payload } = action;
  if (action.visibility === "internal") return;
  // Streamed text has set its own pace.
  pacer.add(() => {
    if (!live || view.draft) return 0;
    update({ typing: type === "typing" && payload, pausing: true });
    return delay;
  });
  pacer.add(() => {
    if (CONTENT[type]) show(action, live, input);
    update({ typing: false, pausing: false, ...(type === "text" && { draft: "" }) });
  });
  if (action.sender === "user") pacer.hurry();
}

function show(action, live, input) {
  const { id, payload, time } = action;
  const asks = payload.template_type === "input_method";
  // What was typed before a question came is no answer to it, and a widget follows its question's quick replies.
  if (!(input?.seen < view.offered) && !asks) {
    offers.replaceChildren();
    view.cleared = id;
  }
  // A file or a location takes a while, and must not answer a question that has replaced its own.
  const answer = (type, content, inputId) => send(type, content, inputId, view.cleared > id ? id : view.shown);
  try {
    if (asks) offers.prepend(widget(payload.input_method, answer, { id, since: live ? Date.now() : Date.parse(time) }));
    else log.append(row(action));
    offers.append(...listed(payload.quick_replies).map((reply) => quickReply(reply, answer, warn)));
  } catch (error) {
    reportError(error); // a script can put anything in a payload, and the rest of the conversation must still show
  }
  view.shown = id;
  if (action.sender !== "user") view.offered = id;
}

function row({ type, payload, sender = "user", as }) {
  const content = CONTENT[type]?.(payload, send);
  const speaker = as?.first_name
    ? el("small", {}, picture(as.profile_picture), as.first_name)
    : el("span.unseen", {}, sender === "user" ? "You:" : "Assistant:");
  return content ? el(`div.row.${sender}`, { "data-class": payload.class }, speaker, content) : "";
}

/** Change the view, and bring the page up to date before it is next painted. */
function update(changes) {
  Object.assign(view, changes);
  view.frame ??= requestAnimationFrame(paint);
}

function paint() {
  const { state, draft, typing, pausing, obstacle, offered } = view;
  const [inputs, ending, focused] = [outbox(), ENDINGS[state], document.activeElement];
  const said = inputs.filter(({ type }) => CONTENT[type]);
  const ids = said.map(({ id }) => id).join();
  if (ids !== view.inputs) byId("outbox").replaceChildren(...said.map(row));
  Object.assign(view, { frame: null, inputs: ids });

  const connection = obstacle ?? (state === "error" ? "This is taking longer than usual…" : "Online");
  if (byId("connection").textContent !== connection) byId("connection").textContent = connection;
  byId("connection").classList.toggle("online", connection === "Online");
  byId("draft").replaceChildren(bubble(draft));
  byId("draft").hidden = !draft.trim();
  byId("typing").hidden = !(typing || (state === "busy" && !pausing && !obstacle && !draft.trim()));
  byId("reason").textContent = ending ?? "";
  byId("ended").hidden = !ending;
  byId("composer").hidden = Boolean(ending);
  offers.hidden = Boolean(ending) || said.some(({ seen }) => seen >= offered);
  message.disabled = Boolean(offers.querySelector("[data-widget=closed], [data-widget=wait]"));

  // Keep the keyboard's place when its control goes, but open no on-screen keyboard unasked.
  const lost = focused === document.body || focused.disabled || !focused.checkVisibility();
  if (lost && document.hasFocus() && getSelection().isCollapsed) {
    const typable = !message.disabled && matchMedia("(pointer: fine)").matches;
    (ending ? byId("again") : typable ? message : byId("scroller")).focus({ preventScroll: true });
  }
}

function send(type, payload, id, seen = view.shown) {
  session.send(type, payload, seen, id);
  pacer.hurry();
  warn("");
  byId("scroller").scrollTop = 0;
}

function warn(text) {
  byId("notice").textContent = text;
}

function write(text) {
  save("draft", (message.value = text));
}

/** Give the user back what they typed. A widget's value is not typed text. */
function takeBack(inputs) {
  write([...inputs.map(({ payload }) => !payload.type && payload.text), message.value].filter(Boolean).join("\n"));
  update();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (!message.value.trim()) return;
  send("user_message", { text: message.value.trim().toWellFormed() });
  write("");
  message.focus();
};
message.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
message.oninput = () => save("draft", message.value);
await ready;
message.value = load("draft") ?? "";
onChange(() => {
  message.value = "";
  begin();
});
byId("restart").onclick = byId("again").onclick = restart;
addEventListener("online", () => session.reconnect());
watch("id", begin);
watch("outbox", update);
begin();

request("about")
  .then((response) => response.json())
  .then(({ title }) => title && (document.title = byId("title").textContent = title));
