// The Markdown that models write, as nodes, in linear time. HTML stays text, and an image becomes a link.

import { el, link } from "./dom.js";

const MAX_DEPTH = 8;
const FENCE = /^ *(`{3,}(?![^`]*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +/;
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,}) *$/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /``(?<spaced>.+?)``|`(?<code>[^`\n]+)`/,
    /(?<opening>!?\[)/,
    /(?<closing>\])(?:\((?<target>[^\s()]*(?:\([^\s()]*\)[^\s()]*)*)(?: "[^"\n]*")?\))?/,
    /(?<address>https?:\/\/(?:[^\s<>[\]()]|\([^\s()]*\))+(?<![.,:;!?*_~'"]))/,
    /(?<mark>\*+|_+|~~)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);
const STYLES = { "*": ["em"], "**": ["strong"], "***": ["em", "strong"], "~~": ["del"] };
const LETTER = /[\p{L}\p{N}]/u;

export const markdown = (text) => blocks(String(text ?? "").split(/\r\n?|\n/), 0);

function blocks(lines, depth) {
  const nodes = [];
  let at = 0;
  const take = (fits) => {
    const start = at;
    while (at < lines.length && fits(lines[at])) at++;
    return lines.slice(start, at);
  };
  const isTable = () => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
  const opens = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line)) || isTable();

  function list([, indent, start]) {
    const items = [];
    for (let item; (item = lines[at]?.match(ITEM)) && !item[2] === !start && !RULE.test(lines[at]);) {
      const first = lines[at++].slice(item[0].length);
      const rest = take((line) => !line.trim() || line.search(/\S/) > indent.length + 1);
      const outdented = rest.map((line) => line.slice(Math.min(item[0].length, line.search(/\S|$/))));
      items.push(el("li", {}, blocks([first, ...outdented], depth + 1)));
    }
    return el(start ? "ol" : "ul", { start }, items);
  }

  while (take((line) => !line.trim()) && at < lines.length) {
    const line = lines[at];
    let found;
    if ((found = line.match(FENCE))) {
      at++;
      nodes.push(
        el("pre", { tabindex: 0 }, el("code", {}, take((one) => !one.trim().startsWith(found[1])).join("\n"))),
      );
      at++;
    } else if ((found = line.match(HEADING))) {
      nodes.push(el(`h${Math.min(found[1].length + 1, 6)}`, {}, inline(lines[at++].slice(found[0].length))));
    } else if (RULE.test(line)) {
      nodes.push(el("hr"));
      at++;
    } else if (depth < MAX_DEPTH && QUOTE.test(line)) {
      const quoted = take((one) => QUOTE.test(one)).map((one) => one.replace(QUOTE, ""));
      nodes.push(el("blockquote", {}, blocks(quoted, depth + 1)));
    } else if (depth < MAX_DEPTH && (found = line.match(ITEM))) {
      nodes.push(list(found));
    } else if (isTable()) {
      nodes.push(table(take((one) => one.includes("|"))));
    } else {
      at++;
      nodes.push(el("p", {}, inline([line, ...take((one) => one.trim() && !opens(one))].join("\n"))));
    }
  }
  return nodes;
}

function table([head, , ...rows]) {
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const row = (tag, line) =>
    el(
      "tr",
      {},
      cells(line).map((cell) => el(tag, {}, inline(cell.trim()))),
    );
  return el(
    "table",
    { tabindex: 0 },
    row("th", head),
    rows.map((line) => row("td", line)),
  );
}

/** One mark of each kind is open at a time, which bounds both the nesting and how often a node is moved. */
function inline(text) {
  const nodes = [];
  const open = new Map();
  const begin = (kind, token) => open.set(kind, nodes.push(token) - 1);
  const end = (kind) => {
    const start = open.get(kind);
    for (const [other, at] of open) if (at >= start) open.delete(other);
    return nodes.splice(start).slice(1);
  };
  let done = 0;
  for (const { 0: token, index, groups } of text.matchAll(INLINE)) {
    const { escaped, spaced, code = spaced, opening, closing, target, address, mark } = groups;
    nodes.push(text.slice(done, index));
    done = index + token.length;
    const [before, after] = [text[index - 1] ?? " ", text[done] ?? " "];
    const styles = STYLES[mark?.replaceAll("_", "*")];
    // `snake_case` and `2*3*4` are meant as typed.
    const apart = (neighbour) => !(mark[0] === "_" || mark === "*") || !LETTER.test(neighbour);
    if (code) nodes.push(el("code", {}, code));
    else if (opening) begin("[", token);
    else if (target && open.has("[")) {
      const label = end("[");
      nodes.push(link(target, label.some(Boolean) ? label : target));
    } else if (address && !open.has("[")) nodes.push(link(address, address));
    else if (styles && open.has(mark) && before.trim() && apart(after)) {
      const content = end(mark);
      nodes.push(styles.reduce((inner, tag) => el(tag, {}, inner), content));
    } else if (styles && after.trim() && apart(before)) begin(mark, token);
    else {
      if (closing) open.delete("[");
      nodes.push(escaped ?? token);
    }
  }
  return [nodes, text.slice(done)];
}
