// The list of conversations. An entry keeps its node through updates, and so its focus and a click that has begun.

import { byId, el, setText } from "../dom.js";
import { drawRows } from "../drawing.js";
import { get } from "./api.js";
import { age, customerName, isUnanswered, number, stateText } from "./format.js";
import { keep, kept } from "./kept.js";
import { operator } from "./operator.js";
import { pollNow } from "./polling.js";

const PAGE_SIZE = 50;
const EMPTY = { waiting: "Nobody is waiting.", mine: "You hold no conversation.", all: "There are no conversations." };
const SENDERS = { user: "Customer", bot: "Bot" };

const [list, older, newer] = ["entries", "older", "newer"].map(byId);
const viewButtons = [...byId("views").children];
const pages = { waiting: null, mine: null, all: null };
let view = kept("view") ?? "waiting";
let cursors = []; // in `all`, where each of the pages up to the present one begins
let selected;

/** Show the views that each poll reads. */
export function listInbox({ waiting, mine }) {
  Object.assign(pages, { waiting, mine });
  setText(byId("count-waiting"), number(waiting.waiting));
  setText(byId("count-mine"), number(mine.mine));
  byId("count-mine").classList.toggle("unanswered", mine.conversations.some(isUnanswered));
  paint();
}

/** Read `all`, which is needed only while it is shown. */
export async function readInbox(failures) {
  if (view !== "all" || document.hidden || !list.parentElement.checkVisibility()) return;
  const before = cursors.at(-1);
  const page = await get("operator/inbox", { view, before, limit: PAGE_SIZE + 1 }, { failures });
  if (before !== cursors.at(-1)) return;
  pages.all = {
    conversations: page.conversations.slice(0, PAGE_SIZE),
    hasOlder: page.conversations.length > PAGE_SIZE,
  };
  paint();
}

export function selectEntry(id) {
  const left = linkOf(selected);
  selected = id;
  paint();
  if (!id && left) left.focus();
}

const links = () => [...list.querySelectorAll("a")];
const linkOf = (id) => links().find((link) => link.parentElement.dataset.key === id);

function newEntry(id) {
  const top = el("span.top", {}, el("bdi.name"), el("span.age"));
  const facts = el("span.facts", {}, el("span.state"), el("span.reason"));
  return el("li", {}, el("a", { href: `#inbox/${id}` }, top, facts, el("span.last")));
}

function fill(link, entry) {
  const { id, state, since, updated_at, reason, last_message: last } = entry;
  const write = (name, text) => setText(link.querySelector(`.${name}`), text);
  write("name", customerName(entry));
  write("age", state === "waiting" ? `waited ${age(since)}` : `${age(updated_at)} ago`);
  write("state", stateText(entry, operator.name));
  write("reason", reason ?? "");
  write("last", last ? `${last.operator ?? SENDERS[last.sender]}: ${last.text}` : "");
  link.dataset.state = state;
  link.classList.toggle("unanswered", isUnanswered(entry));
  link.ariaCurrent = id === selected ? "true" : null;
}

function paint() {
  const page = pages[view];
  const entries = page?.conversations ?? [];
  const focused = document.activeElement;
  const hadFocus = list.contains(focused);
  drawRows(
    "entries",
    entries.map(({ id }) => [id, id]),
    newEntry,
  );
  const shown = links();
  shown.forEach((link, at) => fill(link, entries[at]));
  // The list is one stop for the Tab key, and the arrow keys move within it.
  const stop = shown.includes(focused) ? focused : (linkOf(selected) ?? shown[0]);
  for (const link of shown) link.tabIndex = link === stop ? 0 : -1;
  for (const one of viewButtons) one.ariaPressed = one.value === view;
  if (hadFocus && document.activeElement !== focused) {
    const next = focused.isConnected ? focused : viewButtons.find(({ value }) => value === view);
    next.focus({ preventScroll: true });
  }
  setText(byId("inbox-note"), page ? note(page) : "Loading…");
  newer.hidden = view !== "all" || cursors.length === 0;
  older.hidden = !page?.hasOlder;
}

function note(page) {
  const unlisted = page[view] - page.conversations.length;
  if (unlisted > 0) return `There are ${number(unlisted)} more behind these.`;
  return page.conversations.length ? "" : EMPTY[view];
}

function turnTo(chosen, chosenCursors) {
  view = chosen;
  cursors = chosenCursors;
  pages.all = null;
  keep("view", view);
  viewButtons.find(({ value }) => value === view).focus();
  paint();
  byId("listing").scrollTop = 0;
  pollNow();
}

for (const one of viewButtons) one.onclick = () => turnTo(one.value, []);
older.onclick = () => turnTo("all", [...cursors, pages.all.conversations.at(-1).updated_at]);
newer.onclick = () => turnTo("all", cursors.slice(0, -1));

list.onkeydown = (event) => {
  const shown = links();
  const at = shown.indexOf(event.target);
  const next = shown[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: shown.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  paint();
};
