// Markdown as nodes. HTML stays text, an image becomes a link, and so nothing in a message can run or load.

import { el } from "./dom.js";
import { parse } from "./markdown/parser.js";
import { scrolling } from "./markdown/table.js";
import { link } from "./media.js";

// While a text is parsed, each of the customer's parts is its number between two of Unicode's noncharacters.
const STAND_IN = /\ufdd0(\d+)\ufdd1/g;
const MAX_DEPTH = 40;

/** `parts`, if given, is the same text in pieces: in turn Markdown, and what a customer typed. */
export function markdown(text, parts) {
  const whole = String(text ?? "");
  const source = parts?.map((part, at) => (at % 2 ? `\ufdd0${at}\ufdd1` : part)).join("") ?? whole;
  const tokens = parse(source);
  if (!tokens) return [el("p", {}, whole)];
  const root = el("div");
  build(root, tokens, parts ?? []);
  return [...root.childNodes];
}

const restored = (text, parts) => text.replace(STAND_IN, (standIn, at) => parts[at] ?? standIn);

/** What a customer typed can start an address. Further on, it is a value in it. */
function address(text, parts) {
  return text.replace(STAND_IN, (_, at, offset) => (offset ? encodeURIComponent(parts[at]) : parts[at]));
}

function build(root, tokens, parts) {
  const open = [root];
  for (const token of tokens) {
    const parent = open.at(-1);
    if (token.nesting < 0) {
      open.pop();
    } else if (token.nesting === 0) {
      addLeaf(parent, token, parts);
    } else if (open.length > MAX_DEPTH) {
      open.push(parent);
    } else {
      const node = container(token, parts);
      parent.append(token.tag === "table" ? scrolling(node) : node);
      open.push(node);
    }
  }
}

function container(token, parts) {
  switch (token.type) {
    case "link_open":
      return link(address(token.attrGet("href"), parts));
    case "heading_open":
      return el(`h${Math.min(Number(token.tag[1]) + 1, 6)}`); // the page's title is its h1
    case "ordered_list_open":
      return el("ol", { start: token.attrGet("start") });
    case "s_open":
      return el("del");
    case "th_open":
    case "td_open":
      return el(token.tag, { "data-align": token.attrGet("style")?.replace("text-align:", "") });
    default:
      return el(token.tag);
  }
}

function addLeaf(parent, token, parts) {
  const content = restored(token.content, parts);
  switch (token.type) {
    case "inline":
      build(parent, token.children, parts);
      for (const empty of parent.querySelectorAll("a:empty")) empty.append(empty.href);
      return;
    case "softbreak":
    case "hardbreak":
      return parent.append("\n");
    case "code_inline":
      return parent.append(el("code", {}, content));
    case "fence":
      return parent.append(el("pre", { tabindex: 0 }, el("code", {}, content.replace(/\n$/, ""))));
    case "hr":
      return parent.append(el("hr"));
    case "image": {
      const target = address(token.attrGet("src"), parts);
      return parent.append(parent.closest("a") ? content : link(target, content || target));
    }
    default:
      return parent.append(content);
  }
}
