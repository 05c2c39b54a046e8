"""Script text to tokens.

A line break is a token only where it ends a statement. A string is `string`, then `text` tokens and `#{`...`}` groups
in turn, then `unquote`. Brackets in the result are balanced; blocks are the parser's to match.
"""

import re
import sys

from msgspec import Struct

from cuecard.errors import Diagnostic, Location, ScriptError
from cuecard.language.diagnostics import place_at
from cuecard.text import strip_bom

LARGEST_INTEGER = 2**63 - 1
USE_BRANCH = "for several conditions, use `branch do` with a `condition -> ...` clause for each"

_WORD = r"[^\W\d]\w*+(?:\?|!(?!=))?+"
_HINTS = {  # for the syntax of other languages
    r"'": 'strings take double quotes: "like this"',
    r"[“”„‘’«»`]": 'strings take straight double quotes: "like this"',
    r"\{": "a map is written `%{key: value}`; there are no tuples, so use a list: `[a, b]`",
    r"//|/\*": "a comment starts with `#`",
    r"(?:[-+*/]|\|\|)=|(?<=\w)(?:\+\+|--)(?=\n)": "write the assignment out, as in `count = count + 1`",
    r"[=!]==": "compare with `==` or `!=`",
    r"%(?!\{)": "a map is written `%{key: value}`, and a remainder `rem(a, b)`",
    r"\?": "choose between two values with `if condition, do: a, else: b`",
    r"\|(?![|>])": "write `||` for either of two conditions, or `merge(map, changes)` to update a map",
    r"fn\b(?!:)|&(?!&)": "there are no anonymous functions; define a `function`, or write `&&` for both conditions",
    r"el(?:se?)?if\b(?!:)": USE_BRANCH,
    r"~[A-Za-z]": 'sigils are not supported; write a "string", a list, or a "/regex/" pattern',
}
_TOKEN = re.compile(
    rf"""[^\S\n]*+(?:\#.*+)?+(?:
      (?P<newline>\n)
    | (?P<mistake>{"|".join(_HINTS)})
    | (?P<key>{_WORD}:(?!:))
    | (?P<module>[A-Z]\w*+(?:\.{_WORD})*+)
    | (?P<name>{_WORD})
    | (?P<string>"(?:"")?)
    | (?P<field>\.{_WORD})
    | (?P<constant>@\w++[?]?)
    | (?P<sign>%\{{|[-=|<]>|[=!<>]=|=~|&&|\|\||\+\+|--|\.\.|::|[-+*/<>=!,;()\[\]}}])
    | (?P<number>[0-9]\w*+(?:\.[0-9]\w*+)?(?:(?<=[0-9][eE])[-+][0-9]++)?)
    | (?P<symbol>:(?:{_WORD}|"[^"\\\#\n]*+"))
    | (?P<eof>\Z)
    | (?P<stray>.))""",
    re.VERBOSE,
)
_TEXT = {
    '"': re.compile(r'(?:[^"\\#]++|\\.|#(?!\{))*+', re.DOTALL),
    '"""': re.compile(r'(?:[^"\\#]++|\\.|#(?!\{)|"(?!""))*+', re.DOTALL),
}
_NOT_AFTER_STRING = re.compile(r"[^\s,;:)\]}+<|=&#]|#\{")
_ESCAPE = r"\\(?:u\{H{1,6}\}|u[dD][89abAB]HH\\u[dD]HHH|uHHHH|xHH|.)".replace("H", "[0-9a-fA-F]")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": "", '"': '"', "'": "'", "\\": "\\", "#": "#"}
_KEYWORDS = {word: word for word in ("do", "end", "else", "after", "when", "in", "true", "false", "nil", "not")}
_KEYWORDS |= {"and": "&&", "or": "||"}
_CLOSERS = {"(": ")", "[": "]", "%{": "}", "#{": "}", "do": "end"}
_JOINS_BACK = {"*", "/", "++", "--", "<>", "..", "in", "|>", "<", ">", "<=", ">=", "==", "!=", "=~", "&&", "||", "when"}
_JOINS_ON = _JOINS_BACK | {"+", "-", "=", "=>", "::", ",", "key", "newline"}


class Token(Struct, gc=False):
    kind: str
    """A group name of `_TOKEN`, or the sign or reserved word itself."""
    value: str
    place: Location
    start: int
    end: int


class Lexer:
    def __init__(self, text: str, file: str) -> None:
        self.text = re.sub(r"\r\n?", "\n", strip_bom(text))
        self.lines = self.text.split("\n")
        self.file, self.line, self.line_start = file, 1, 0
        self.tokens = [self._token("newline", "", 0)]
        self.open: list[Token] = []
        """The brackets, blocks and interpolations around the current position."""
        self.strings: list[list[Token]] = []
        """Each unfinished string's quote and its texts so far."""
        self.spills: dict[int, Token] = {}
        """The quotes of strings that span lines, by their last line."""

    def error(self, place: Location, message: str, code: str = "syntax") -> ScriptError:
        return ScriptError(Diagnostic(place, code, message, excerpt=self.lines[place.line - 1]))

    def scan(self) -> list[Token]:
        tokens, position = self.tokens, 0
        while tokens[-1].kind != "eof":
            match = _TOKEN.match(self.text, position)
            assert match and match.lastgroup
            kind, position = match.lastgroup, match.end()
            value = match[kind]
            token = self._token(kind, value, position - len(value))
            if kind == "newline":
                if tokens[-1].kind not in _JOINS_ON and (not self.open or self.open[-1].kind == "do"):
                    tokens.append(token)
                self.line, self.line_start = self.line + 1, position
                continue
            kind = token.kind = value if kind == "sign" else _KEYWORDS.get(value, kind)
            if kind in _JOINS_BACK and tokens[-1].kind == "newline":
                tokens.pop()
            tokens.append(token)
            if kind in _CLOSERS:
                self.open.append(token)
            elif kind == "string":
                self.strings.append([token])
                position = self._string(position)
            elif kind in (")", "]", "}", "end", "eof"):
                if self._close(token) == "#{":
                    position = self._string(position)
            elif kind == "mistake":
                hint = next(hint for rule, hint in _HINTS.items() if re.compile(rule).match(self.text, token.start))
                raise self.error(token.place, hint, "unsupported" if value[0] == "~" else "syntax")
            elif kind == "stray":
                shown = f"`{value}`" if value.isprintable() else f"invisible character U+{ord(value):04X}"
                raise self.error(token.place, f"unexpected {shown}; remove it, or put it inside a string")
        return tokens

    def number(self, token: Token) -> int | float:
        text = token.value
        try:
            value = int(text, 0) if text[:2] in ("0x", "0o", "0b") else float(text)
        except ValueError:
            raise self.error(token.place, "this is not a number; text and durations go in double quotes") from None
        if re.fullmatch(r"[\d_]+", text) and value < 1e19:
            value = int(text.replace("_", "").lstrip("0") or 0)
        if value > (sys.float_info.max if re.search(r"^[\d_]+[.eE]", text) else LARGEST_INTEGER):
            raise self.error(token.place, "this number is too large; put a long code or id in double quotes")
        return value

    def _token(self, kind: str, value: str, start: int) -> Token:
        return Token(
            kind, value, Location(self.file, self.line, start - self.line_start + 1), start, start + len(value)
        )

    def _close(self, token: Token) -> str:
        """Match a closer with its opener, and give the opener's kind."""
        opener = self.open.pop() if self.open else None
        if opener and opener.kind != "do":
            if _CLOSERS[opener.kind] != token.kind:
                raise self._unclosed(opener)
            return opener.kind
        if token.kind not in ("end", "eof"):
            fix = "add the `end` that is missing before it" if any(t.kind != "do" for t in self.open) else "remove it"
            raise self.error(token.place, f"this `{token.value}` closes nothing; {fix}")
        return "do"

    def _unclosed(self, opener: Token) -> ScriptError:
        if opener.kind == "string" and self.open and self.open[-1].kind == "#{":
            opener = self.open[-1]  # In "#{name", the last quote was meant to close a string and not to open one.
        what = "string" if opener.kind == "string" else f"`{opener.kind}`"
        closer = _CLOSERS.get(opener.kind, opener.value)
        return self.error(opener.place, f"this {what} is never closed; add the missing `{closer}`")

    def _string(self, start: int) -> int:
        """Read the innermost string up to its next interpolation or its end, and give the position after that."""
        quote = self.strings[-1][0]
        match = _TEXT[quote.value].match(self.text, start)
        assert match
        text, end = self._token("text", match[0], start), match.end()
        self.strings[-1].append(text)
        if breaks := text.value.count("\n"):
            self.line, self.line_start = self.line + breaks, self.text.rindex("\n", start, end) + 1
        if self.text.startswith("#{", end):
            self.open.append(self._token("#{", "#{", end))
            self.tokens += text, self.open[-1]
            return end + 2
        closer = self._token("unquote", quote.value, end)
        # A string may span lines, so one that lacks its quote runs on to the quote that was meant to open the next,
        # and from there on text and code have changed places.
        culprit = self.spills.get(quote.place.line, quote)
        spills = quote.value == '"' and self.line > quote.place.line
        if not self.text.startswith(quote.value, end) or (spills and _NOT_AFTER_STRING.match(self.text, closer.end)):
            raise self._unclosed(culprit)
        if spills:
            self.spills[self.line] = culprit
        self._decode(*self.strings.pop())
        self.tokens += text, closer
        if self.text.startswith(":", closer.end) and not self.text.startswith("::", closer.end):
            quote.kind = "quoted key"
            self.tokens.append(self._token("key", ":", closer.end))
        return self.tokens[-1].end

    def _decode(self, quote: Token, *texts: Token) -> None:
        """Turn a string's texts into their values. A heredoc loses its first line break and its last line's indent."""
        margin = ""
        if quote.value == '"""':
            opening, closing = re.match(r"[^\S\n]*\n", texts[0].value), texts[-1].value.rpartition("\n")
            if not opening or not closing[1] or closing[2].strip():
                raise self.error(quote.place, 'a heredoc\'s text goes on the lines between its two `"""`')
            margin = rf"|(?<=\n)[^\S\n]{{0,{len(closing[2])}}}"
        for text in texts:
            if margin or "\\" in text.value:
                text.value = self._unescape(text, margin)
        if margin:
            texts[0].value = texts[0].value.partition("\n")[2]

    def _unescape(self, text: Token, margin: str) -> str:
        def replace(match: re.Match[str]) -> str:
            escape = match[0][1:]
            if not match[0].strip():
                return ""
            if escape[0] not in "ux":
                return _ESCAPES.get(escape, match[0])  # Others keep their backslash, as the `\d` of a regex must.
            try:
                units = "".join(chr(int(digits.strip("ux{}"), 16)) for digits in escape.split("\\"))
                return units.encode("utf-16", "surrogatepass").decode("utf-16")
            except ValueError:
                place = place_at(self.file, self.text[: text.start + match.start()])
                hint = "write one like `\\u00e9` or `\\u{1F600}`, or `\\\\` for a backslash"
                raise self.error(place, f"`{match[0]}` is not a character; {hint}") from None

        return re.sub(_ESCAPE + margin, replace, text.value, flags=re.DOTALL)
