// Writing a reply or a note. Each has its own box, button and draft, so no switch can turn one into the other.

import { follow } from "../../chat/scrolling.js";
import { byId, setText } from "../../dom.js";
import { number } from "../format.js";
import { keep, kept } from "../kept.js";
import { sayProblem } from "./controls.js";
import { outbox } from "./outbox.js";

const MAX_CHARACTERS = 16_000;
const KINDS = ["reply", "note"];

const formOf = (kind) => byId(`${kind}-form`);
const boxOf = (kind) => formOf(kind).querySelector("textarea");
const drafts = kept("drafts") ?? {}; // by conversation, its `reply`, its `note`, and the `kind` that is shown
let conversation;
let shownKind;
let mayReply = false;

export const hasDrafts = () => Object.keys(drafts).length > 0;

export function openComposer(id) {
  conversation = id;
  for (const kind of KINDS) boxOf(kind).value = drafts[id]?.[kind] ?? "";
  showKind(drafts[id]?.kind ?? "reply");
}

export function discardDraft() {
  for (const kind of KINDS) boxOf(kind).value = "";
  saveDraft();
}

export function allowReplies(isAllowed) {
  mayReply = isAllowed;
  formOf("reply").querySelector("button").disabled = !isAllowed;
  setText(byId("reply-hint"), isAllowed ? "The customer sees this." : "Take over to send a reply.");
}

/** Put a text that was not sent back into the box that it came from. */
export function takeBack({ kind, text }) {
  boxOf(kind).value = [text, boxOf(kind).value].filter(Boolean).join("\n");
  showKind(kind);
  boxOf(kind).focus();
}

function showKind(chosen) {
  shownKind = chosen;
  for (const kind of KINDS) formOf(kind).hidden = kind !== chosen;
  for (const one of byId("kinds").children) one.ariaPressed = one.value === chosen;
  saveDraft();
}

function saveDraft() {
  const [reply, note] = KINDS.map((kind) => boxOf(kind).value);
  if (reply || note) drafts[conversation] = { reply, note, kind: shownKind };
  else delete drafts[conversation];
  keep("drafts", drafts);
}

function submit(kind) {
  const box = boxOf(kind);
  const text = box.value.trim().toWellFormed();
  if (!text) return;
  if (kind === "reply" && !mayReply) return sayProblem("Take the conversation over before you reply.");
  if ([...text].length > MAX_CHARACTERS) return sayProblem(`That is over ${number(MAX_CHARACTERS)} characters long.`);
  sayProblem("");
  outbox.add(conversation, kind, text);
  box.value = "";
  saveDraft();
  box.focus();
  follow();
}

for (const kind of KINDS) {
  formOf(kind).onsubmit = (event) => {
    event.preventDefault();
    submit(kind);
  };
  boxOf(kind).oninput = saveDraft;
  boxOf(kind).onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit(kind);
  };
}

for (const one of byId("kinds").children) {
  one.onclick = () => {
    showKind(one.value);
    boxOf(one.value).focus();
  };
}
