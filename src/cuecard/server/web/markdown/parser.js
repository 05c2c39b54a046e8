// markdown-it, set up for what people and models write in a chat. terminal/markdown.py has the same rules for asterisks.

import MarkdownIt from "../vendor/markdown-it.js";

const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\uff00-\uffef]`;
const WORD = String.raw`(?:(?!${UNSPACED})[\p{L}\p{N}])`;
const MASK = new RegExp(String.raw`\*{4}|\*{3}@|(?<=${WORD})(?:\*|\*{3})${WORD}`, "uy"); // ****1234, j***@, 2*3
const NO_OPENING = new RegExp(String.raw`(?<=${WORD})\*+${WORD}|\*{3}[.)-]`, "uy"); // 2**3, ***-**-1234
const BESIDE_UNSPACED = new RegExp(String.raw`(?<=${UNSPACED})|\*+${UNSPACED}`, "uy");
// Such a script can begin a part of an address's path or a value in its query. Anywhere else it begins the next word.
const NEXT_WORD = new RegExp(String.raw`(?<![/=]|${UNSPACED})${UNSPACED}|(?<=//[^/]+/)${UNSPACED}`, "u");
const INDENTED_ITEM = /^(?:\t| {4})(?=\s*(?:[-*+]|\d{1,9}[.)])\s)/;

// The definition of a link would show nothing, and an indented line is seldom meant as code.
const parser = new MarkdownIt({ html: false, linkify: true }).disable(["reference", "code"]);
parser.validateLink = () => true; // `link` decides, and still shows the words of one that it refuses
parser.normalizeLink = parser.normalizeLinkText = (address) => address;

// Only an address with a scheme becomes a link, and it ends where text without spaces goes on.
parser.core.ruler.disable("linkify");
const matchAtStart = parser.linkify.matchAtStart.bind(parser.linkify);
parser.linkify.matchAtStart = (text) => {
  const found = matchAtStart(text);
  const end = found ? found.raw.search(NEXT_WORD) : -1;
  return end < 0 ? found : matchAtStart(text.slice(0, end));
};

parser.inline.State = class extends parser.inline.State {
  /** Whether a run of marks can open or close emphasis. */
  scanDelims(start, canSplitWord) {
    const run = super.scanDelims(start, canSplitWord);
    if (this.src[start] !== "*") return run;
    const fits = (pattern) => {
      pattern.lastIndex = start;
      return pattern.test(this.src);
    };
    if (fits(MASK)) return { ...run, can_open: false, can_close: false };
    if (fits(NO_OPENING)) return { ...run, can_open: false };
    if (!fits(BESIDE_UNSPACED)) return run;
    // CommonMark wants a space between the marks and a word if they enclose punctuation, as in **注意：**请.
    const [before = " ", after = " "] = [this.src[start - 1], this.src[start + run.length]];
    return { ...run, can_open: /\S/.test(after), can_close: /\S/.test(before) };
  }
};

/** The text with the lists moved left that are indented as a whole, and so were read as paragraphs. */
function outdented(text, tokens) {
  const lines = text.split("\n");
  for (const { type, level, map } of tokens) {
    if (type !== "paragraph_open" || level > 0) continue;
    for (let at = map[0]; at < map[1]; at++) lines[at] = lines[at].replace(INDENTED_ITEM, "");
  }
  return lines.join("\n");
}

/** The text's tokens, or null if it nests so deeply that markdown-it has left some of it out. */
export function parse(source) {
  const text = source.replace(/\r\n?/g, "\n");
  let tokens = parser.parse(text, {});
  const moved = outdented(text, tokens);
  if (moved !== text) tokens = parser.parse(moved, {});
  return tokens.some(({ level }) => level >= parser.options.maxNesting - 1) ? null : tokens;
}
