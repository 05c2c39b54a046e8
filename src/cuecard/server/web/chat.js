// The chat page: what the session hears goes on the screen, and what the user does goes to the session.

import { showBot, translatePage } from "./chat/appearance.js";
import * as composer from "./chat/composer.js";
import { outbox } from "./chat/outbox.js";
import { Ratings } from "./chat/ratings.js";
import { follow } from "./chat/scrolling.js";
import { Taps, isRepeatable } from "./chat/taps.js";
import { Transcript } from "./chat/transcript.js";
import { Trouble } from "./chat/trouble.js";
import { byId } from "./dom.js";
import { onChange, ready } from "./identity.js";
import { Pacer } from "./pacing.js";
import { load, save, watch } from "./saved.js";
import { Session } from "./session.js";
import { forgetDraft } from "./widgets/drafts.js";
import { t } from "./words.js";

const ENDINGS = ["closed", "failed", "deleted"];
const REFUSALS = { 400: "notSendable", 403: "unavailable", 409: "unavailable", 413: "tooLong" };
const OTHER_TAB_MS = 3000;
const SETTLE_MS = 400;

const pacer = new Pacer();
let session, taps, transcript, trouble, startTimer, settleTimer, frame;
/** The conversation as far as the pacer has let it be shown. `draft` is the bot's provisional text. */
let view;

/** Show the saved conversation, or else open a new one after `wait` milliseconds. */
function begin(wait = 0) {
  session?.close();
  pacer.hurry();
  const ratings = new Ratings();
  const isResumed = Boolean(load("id"));
  view = { state: "busy", draft: "", typing: false, pausing: false, settling: false };
  trouble = new Trouble(update);
  taps = new Taps(send, update);
  transcript = new Transcript(taps, ratings);
  session = new Session({
    opened: () => ratings.open(session.id),
    action: receive,
    text(piece) {
      trouble.text();
      pacer.add(() => update({ draft: view.draft + piece }));
    },
    reset: () => pacer.add(() => update({ draft: "" })),
    status(state) {
      if (state === "deleted" && isResumed && !transcript.shown) return startAgain();
      trouble.status(state);
      pacer.add(() => update({ state, draft: "" }));
    },
    connection: (obstacle) => trouble.connection(obstacle),
    outbox: update,
    refused,
  });
  clearTimeout(startTimer);
  startTimer = setTimeout(() => session.start(), wait);
  composer.restoreDraft();
  composer.warn("");
  follow();
  update();
}

/** For the same customer, who keeps what they had typed. */
function startAgain() {
  composer.takeBack(outbox.clear());
  save("id", null);
  forgetDraft();
  begin();
}

/** For whoever comes next, who finds nothing of the last person's. */
function newChat() {
  byId("confirm").close();
  outbox.clear();
  composer.write("");
  startAgain();
}

function askForNewChat() {
  const hasSomethingToLose = composer.typedText() || document.querySelector(".row.user");
  if (hasSomethingToLose) byId("confirm").showModal();
  else newChat();
}

function receive(action, live) {
  const { type, delay, payload, sender } = action;
  if (action.visibility === "internal") return;
  if (sender !== "user") trouble.answered();
  pacer.add(() => {
    if (!live || view.draft) return 0; // streamed text has set its own pace
    update({ typing: type === "typing" && payload, pausing: true });
    return delay;
  });
  pacer.add(() => {
    transcript.show(action, live);
    update({ typing: false, pausing: false, ...(type === "text" && { draft: "" }) });
    if (sender !== "user" && type === "text") settle();
  });
  if (sender === "user") pacer.hurry();
}

/** A reply's end is told just after its last text. Dots that showed in between would make the view hop. */
function settle() {
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => update({ settling: false }), SETTLE_MS);
  update({ settling: true });
}

function send(input) {
  session.send({ ...input, seen: transcript.shown });
  if (input.automatic) return;
  pacer.hurry();
  composer.warn("");
  follow();
}

function refused(input, status) {
  taps.refused(input);
  composer.takeBack([input]);
  if (status === 413 && input.type === "user_attachment") composer.warn(t("noRoom"));
  else if (status === 409 && isRepeatable(input) && !transcript.isWithPerson) composer.warn(t("alreadyPressed"));
  else if (!input.automatic) composer.warn(t(REFUSALS[status]));
}

/** Change the view, and bring the page up to date before it is next painted. */
function update(changes) {
  Object.assign(view, changes);
  frame ??= requestAnimationFrame(paint);
}

function paint() {
  frame = null;
  const { state, draft, typing, pausing, settling } = view;
  const inputs = outbox.list();
  const focused = document.activeElement;
  const ending = ENDINGS.includes(state) ? t(state) : null;
  const isWorking = state === "busy" && !transcript.isWithPerson && !trouble.obstacle && trouble.delay !== "failing";
  byId("typing").hidden = !(typing || (isWorking && !pausing && !settling && !draft.trim()));
  transcript.paint(draft, inputs, Boolean(ending));
  taps.paint(inputs, state === "busy" || state === "error");
  trouble.queued(inputs.some(({ stored }) => stored));
  trouble.paint();
  composer.paintComposer(ending, transcript.forbidsTyping);
  composer.keepFocus(focused);
}

translatePage();
await ready;
outbox.migrate();
composer.listenToComposer((text) => send({ type: "user_message", payload: { text } }), update);
byId("restart").onclick = askForNewChat;
byId("confirm-yes").onclick = newChat;
byId("confirm-no").onclick = () => byId("confirm").close();
byId("again").onclick = startAgain;
watch("id", () => begin(load("id") ? 0 : OTHER_TAB_MS)); // the tab that has dropped a conversation opens the next
outbox.watch(update);
onChange(() => begin());
begin();
showBot();
