"""Tokens to a syntax tree, by recursive descent.

`blocks` says whether a call may take a `do`. It may not among the arguments of a call without parentheses, so that in
`if valid x do` the block belongs to the `if`.
"""

from typing import Literal, cast

from msgspec.structs import replace

from cuecard.errors import Location, ScriptError
from cuecard.language import nodes as n
from cuecard.language.lexer import USE_BRANCH, Lexer, Token
from cuecard.language.nodes import Expression

MAX_NESTING = 150
"""No tree is deeper, so that a recursive pass may spend four Python frames on a level. Each operator or index in a
chain is a level, and so is each bracket, call and block."""

_LEVELS = ("=", "||", "&&", "== != =~", "< > <= >=", "|>", "in not", "++ -- <> ..", "+ -", "* /")
_POWER = {sign: power for power, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
_RIGHT_ASSOCIATIVE = {"=", "++", "--", "<>", ".."}
_PREFIXES = {"-": "-", "+": "+", "!": "!", "not": "!"}
_LITERALS = {"true": True, "false": False, "nil": None}
_KEYS = {"key", "quoted key"}
_STARTS = {"name", "module", "number", "string", "symbol", "constant", "%{", "!", *_LITERALS, *_KEYS}
_FORMS = {"dialog", "task", "function", "test", "declare"}
_NEED_BLOCKS = {"if", "unless", "branch", "repeat"}
_RESPELLED = {"True": "true", "False": "false", "None": "nil"}

Arguments = tuple[tuple[Expression, ...], n.MapOf | None]


def parse(text: str, file: str) -> list[n.TopLevel]:
    """The forms of one script. Raises `ScriptError` at its first syntax error."""
    return _Parser(Lexer(text, file)).script()


class _Parser:
    def __init__(self, lexer: Lexer) -> None:
        self.lexer, self.error = lexer, lexer.error
        self.tokens = lexer.scan()
        self.indents = [len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip()) for line in lexer.lines]
        self.index, self.token = 0, self.tokens[0]
        self.depth = self.deepest = 0
        """The tree level being read, and the deepest one within the expression being read."""
        self.suspect: Token | None = None
        """The first block in this form whose `end` stood too far left, and so may be another block's."""
        self.else_if: Token | None = None

    def take(self) -> Token:
        token = self.token
        if token.kind != "eof":
            self.index += 1
            self.token = self.tokens[self.index]
        return token

    def accept(self, kind: str) -> Token | None:
        return self.take() if self.token.kind == kind else None

    def expect(self, kind: str, wanted: str) -> Token:
        if self.token.kind != kind:
            raise self.unexpected(wanted)
        return self.take()

    def peek(self, offset: int = 1) -> Token:
        return self.tokens[min(self.index + offset, len(self.tokens) - 1)]

    def touches(self) -> bool:
        return self.token.start == self.peek(-1).end

    def skip_breaks(self) -> None:
        while self.token.kind in ("newline", ";"):
            self.take()

    def descend(self, levels: int = 1) -> None:
        self.depth += levels
        self.reach(self.depth)

    def reach(self, level: int) -> None:
        self.deepest = max(self.deepest, level)
        if level > MAX_NESTING:
            message = f"this is nested or chained more than {MAX_NESTING} deep; split it up with variables or dialogs"
            raise self.error(self.token.place, message)

    # Forms

    def script(self) -> list[n.TopLevel]:
        forms: list[n.TopLevel] = []
        self.skip_breaks()
        while (token := self.token).kind != "eof":
            self.suspect = self.else_if = None
            if token.kind == "constant":
                forms.append(self.constant())
            elif token.value in _FORMS:
                forms.append(self.declaration() if token.value == "declare" else self.definition())
            elif token.kind == "end":
                raise self.error(token.place, "this `end` closes nothing; remove it, or add the `do` missing above")
            else:
                wanted = "`dialog`, `task`, `function`, `declare`, `test` or a `@constant`"
                raise self.unexpected(wanted, "statements belong inside a block, such as `dialog main do ... end`")
            self.end_of_statement()
        return forms

    def constant(self) -> n.ConstantDefinition:
        token = self.take()
        if self.token.kind == "=":
            raise self.error(self.token.place, f"a constant is defined without `=`: `{token.value} value`")
        self.descend()
        name, value = token.value[1:], self.expression()
        self.descend(-1)
        if name == "intent" and isinstance(value, n.Call):
            name, value = value.name, replace(value, name="intent")
        return n.ConstantDefinition(token.place, name, value)

    def declaration(self) -> n.Declaration:
        keyword = self.take()
        if self.token.value not in ("dialog", "task"):
            raise self.unexpected("`task` or `dialog`")
        kind = cast(Literal["dialog", "task"], self.take().value)
        name = self.expect("name", f"the name of the {kind}").value
        self.descend()
        options = self.pairs(blocks=False) if self.accept(",") else None
        self.descend(-1)
        return n.Declaration(keyword.place, kind, name, options)

    def definition(self) -> n.Definition:
        keyword = self.take()
        kind = cast(Literal["dialog", "task", "function", "test"], keyword.value)
        name, returns, options = "", None, None
        parameters: tuple[n.Parameter, ...] = ()
        self.descend()
        if kind == "test":
            title = self.string() if self.token.kind == "string" else None
            if not isinstance(title, n.Scalar) or not title.value:
                raise self.error(keyword.place, 'a test needs a plain title: `test "what it shows" do`')
            name = str(title.value)
        elif kind == "function" or self.token.kind != "key" or self.token.value == "do:":
            name = self.expect("name", f"the name of the {kind}").value
        if kind == "function":
            parameters = self.parameters() if self.accept("(") else ()
            returns = self.expression(blocks=False) if self.accept("::") else None
        elif not name or (self.more_arguments() and self.take()):
            options = self.pairs(blocks=False)
        guard = self.expression(blocks=False) if self.accept("when") else None
        inner: list[n.Definition] = []
        block = self.block(keyword, inner if kind == "dialog" else None)
        if block is None:
            raise self.unexpected(f"`do` to start the {kind}", "options follow a comma, and `when` comes last")
        if strays := block.clauses or block.otherwise:
            message = f"a {kind} holds only statements; `->` belongs in a `branch`, and `else:` in an `if`"
            raise self.error(strays[0].place, message)
        self.descend(-1)
        source = self.lexer.text[keyword.start : self.peek(-1).end]
        return n.Definition(
            keyword.place, kind, name, block.body, source, options, guard, parameters, returns, (*inner,)
        )

    def parameters(self) -> tuple[n.Parameter, ...]:
        found = []
        self.descend()
        while not self.accept(")"):
            name = self.expect("name", "the name of a parameter")
            found.append(n.Parameter(name.place, name.value, self.expression() if self.accept("::") else None))
            self.comma(")")
        self.descend(-1)
        return tuple(found)

    # Blocks

    def block(self, opener: Token, inner: list[n.Definition] | None = None) -> n.Block | None:
        """The block that follows, if any. Dialogs written directly in it go to `inner`."""
        if self.token.kind == "," and self.peek().value == "do:":
            self.take()
        do = self.token
        if do.value not in ("do", "do:"):
            return None
        self.take()
        self.descend(2)  # The block and its clauses.
        if do.kind == "key":
            block = n.Block(do.place, (self.expression(),))
            if self.token.kind == "," and self.peek().value == "else:":
                self.take()
                self.take()
                block = replace(block, otherwise=(self.expression(),))
        else:
            block = n.Block(do.place, *self.section(opener, inner))
            while self.token.kind != "end":
                word = self.take()
                if opener.value in _FORMS:
                    message = f"this `{word.kind}` belongs to no `if`, `branch` or `once`; is there an `end` too many?"
                    raise self.error(word.place, message)
                field = "otherwise" if word.kind == "else" else "after"
                if self.token.value == "if":
                    self.else_if = word
                body, clauses = self.section(opener)
                if clauses or getattr(block, field) is not None:
                    raise self.misplaced(opener, word, f"a block has one `{word.kind}`, at its end; {USE_BRANCH}")
                block = replace(block, **{field: body})
            if self.indent(self.take()) < self.indent(opener):
                self.suspect = self.suspect or opener
        self.descend(-2)
        return block

    def section(
        self, opener: Token, inner: list[n.Definition] | None = None
    ) -> tuple[tuple[Expression, ...], tuple[n.Clause, ...]]:
        """The statements, or else the clauses, up to the next `else`, `after` or `end`."""
        body: list[Expression] = []
        clauses: list[tuple[Location, Expression, list[Expression]]] = []
        self.skip_breaks()
        while (token := self.token).kind not in ("else", "after", "end"):
            following = self.peek().kind
            if token.kind == "eof":
                raise self.unclosed(opener)
            if token.value == "dialog" and following in _STARTS and inner is not None:
                inner.append(self.definition())
            elif (token.value in _FORMS or token.kind == "constant") and following in _STARTS:
                where = " or directly inside a dialog" if token.value == "dialog" else ""
                raise self.misplaced(opener, token, f"`{token.value}` can only be defined at the top level{where}")
            else:
                statement = self.expression()
                if arrow := self.accept("->"):
                    if body:
                        message = "only a `branch` or `buttons` has `->` clauses, and nothing comes before the first"
                        raise self.misplaced(opener, arrow, message)
                    clauses.append((arrow.place, statement, []))
                    self.skip_breaks()
                    continue
                (clauses[-1][2] if clauses else body).append(statement)
            self.end_of_statement()
        return tuple(body), tuple(n.Clause(place, head, tuple(lines)) for place, head, lines in clauses)

    def end_of_statement(self) -> None:
        if self.token.kind not in ("newline", ";", "eof", "else", "after", "end"):
            raise self.unexpected("the end of the line")
        self.skip_breaks()

    # Expressions

    def expression(self, floor: int = 0, blocks: bool = True) -> Expression:
        """An expression whose operators all bind tighter than `floor`."""
        around, self.deepest = self.deepest, 0
        self.descend()
        left = self.operand(blocks)
        while True:
            sign = self.token
            indexes = sign.kind == "field" or (sign.kind == "[" and self.touches())
            if not indexes and _POWER.get(sign.kind, 0) <= floor:
                break
            self.reach(self.deepest + (2 if sign.kind == "not" else 1))  # `left` gets a parent, or two for `not in`.
            self.take()
            left = self.index_of(left, sign) if indexes else self.operation(left, sign, blocks)
        self.depth -= 1
        self.deepest = max(around, self.deepest)
        return left

    def index_of(self, target: Expression, sign: Token) -> n.Index:
        if sign.kind == "field":
            if self.token.kind == "(":
                raise self.error(sign.place, f"values have no methods; write `{sign.value[1:]}(value)`")
            return n.Index(sign.place, target, n.Scalar(_shifted(sign.place, 1), sign.value[1:]))
        key = self.pairs(blocks=True) if self.token.kind in _KEYS else self.expression()
        self.expect("]", "`]`")
        return n.Index(sign.place, target, key)

    def operation(self, left: Expression, sign: Token, blocks: bool) -> Expression:
        if sign.kind == "not":
            self.descend()
            test = self.operation(left, self.expect("in", "`in`"), blocks)
            self.descend(-1)
            return n.Unary(sign.place, "!", test)
        power = _POWER[sign.kind]
        right = self.expression(power - 1 if sign.kind in _RIGHT_ASSOCIATIVE else power, blocks)
        if sign.kind == "=":
            root = n.root_of(left)
            if isinstance(root, n.Name) and isinstance(left, n.Name | n.Index):
                return n.Assign(sign.place, left, right)
            cause = "constants cannot change" if isinstance(root, n.Constant) else "there is no pattern matching"
            raise self.error(sign.place, f"{cause}; assign to one variable or field, or compare with `==`")
        if sign.kind != "|>":
            return n.Binary(sign.place, sign.kind, left, right)
        if isinstance(right, n.Name):
            return n.Call(right.place, right.name, (left,))
        if isinstance(right, n.Call):
            return replace(right, arguments=(left, *right.arguments))
        raise self.error(sign.place, "`|>` must be followed by a call, as in `items |> first()`")

    def operand(self, blocks: bool) -> Expression:
        token = self.token
        kind, place = token.kind, token.place
        if kind == "string":
            return self.string()
        if kind in _KEYS or (kind not in _STARTS and kind not in _PREFIXES and kind not in ("(", "[")):
            raise self.unexpected("a value")
        self.take()
        match kind:
            case "name" | "module":
                return self.name_or_call(token, blocks)
            case "number":
                return n.Scalar(place, self.lexer.number(token))
            case "constant":
                return n.Constant(place, token.value[1:])
            case "symbol":
                return n.Symbol(place, token.value[1:].strip('"'))
            case "%{":
                return self.map(place)
            case "[":
                items, pairs = self.arguments("]")
                self.expect("]", "`]`")
                if items and pairs:
                    raise self.error(pairs.place, "a list holds items or pairs, not both; put the pairs in `%{...}`")
                return replace(pairs, place=place) if pairs else n.ListOf(place, items)
            case "(":
                inside = self.expression()
                self.expect(")", "`)`" if self.token.kind != "," else "`)` (a call has no space before its `(`)")
                return inside
        if kind in _LITERALS:
            return n.Scalar(place, _LITERALS[kind])
        operand = self.expression(len(_LEVELS), blocks)
        if kind in ("!", "not") and self.token.kind == "in":  # As in Elixir, `not x in list` denies the whole test.
            self.reach(self.deepest + 1)
            self.descend()
            operand = self.operation(operand, self.take(), blocks)
            self.descend(-1)
        return n.Unary(place, _PREFIXES[kind], operand)

    def name_or_call(self, token: Token, blocks: bool) -> Expression:
        name = token.value
        if token.kind == "module" and "." not in name:
            fix = _RESPELLED.get(name, name.lower())
            raise self.error(token.place, f"only a module such as `LLM` starts with a capital; write `{fix}`")
        if name == "_" and self.token.kind == "string":  # It takes only the string, so `[_"a", _"b"]` has two items.
            return n.Call(token.place, name, (self.expression(len(_LEVELS)),))
        block, arguments = None, None
        needs_block = name in _NEED_BLOCKS
        if self.token.kind == "(" and self.touches():
            self.take()
            arguments = self.arguments(")")
            block = self.block(token) if self.token.kind != ")" else None
            self.expect(")", "`)`")
        elif name == "repeat" and self.token.kind == "name" and self.peek().kind == "in":
            self.descend()  # This `in` binds last, so that the list may be `a || b` or `a |> sort()`.
            item, sign = self.operand(blocks=False), self.take()
            arguments = (n.Binary(sign.place, "in", item, self.expression(blocks=False)),), None
            self.descend(-1)
        elif self.argument_follows(token):
            arguments = self.arguments("")
            block = self.block(token) if blocks else None
        if not block and ((blocks and self.token.kind == "do") or (arguments and needs_block)):
            block = self.block(token)
        if arguments and not block and needs_block:
            raise self.error(
                token.place, f"this `{name}` needs a block: end its line with `do`, and close it with `end`"
            )
        if arguments or block or token.kind == "module":
            return n.Call(token.place, name, *(arguments or ((), None)), block)
        return n.Name(token.place, name)

    def argument_follows(self, name: Token) -> bool:
        """As in Elixir, `f -1` and `f [1]` are calls, while `f - 1`, `f-1` and `f[1]` are not."""
        token = self.token
        if token.place.line != name.place.line:
            return False
        if token.kind in ("-", "+", "[", "("):
            return not self.touches() and (token.kind in "[(" or self.peek().start == token.end)
        return self.peek().kind != "in" if token.kind == "not" else token.kind in _STARTS

    def arguments(self, closer: str) -> Arguments:
        """Values and then pairs, up to `closer` or, with none, for as long as commas go on."""
        values: list[Expression] = []
        pairs = None
        while self.token.kind != closer and (self.token.value != "do:" or closer == "]"):
            if pairs:
                raise self.unexpected("another `key: value`", "other values go before the pairs")
            if self.token.kind in _KEYS:
                pairs = self.pairs(blocks=bool(closer))
            else:
                values.append(self.expression(0, bool(closer)))
            if closer:
                self.comma(closer)
            elif not (self.more_arguments() and self.take()):
                break
        return tuple(values), pairs

    def more_arguments(self) -> bool:
        """Whether a comma follows that does not belong to an enclosing call or bracket."""
        return self.token.kind == "," and self.peek().value not in ("do:", "else:", ")", "]", "}")

    def comma(self, closer: str) -> None:
        if self.token.kind != closer:
            self.expect(",", f"`,` or `{closer}`")

    def pairs(self, blocks: bool) -> n.MapOf:
        self.descend()
        keys, values, colons = [], [], []
        while True:
            keys.append(self.key())
            colons.append(_shifted(self.peek(-1).place, len(self.peek(-1).value) - 1))
            values.append(self.expression(0, blocks))
            if not (self.peek().kind in _KEYS and (self.token.kind == "," if blocks else self.more_arguments())):
                break
            self.take()
        self.descend(-1)
        return n.MapOf(colons[0], tuple(keys), tuple(values))

    def key(self) -> Expression:
        if self.token.kind != "quoted key":
            token = self.expect("key", "`key: value`")
            return n.Scalar(token.place, token.value[:-1])
        self.descend()
        key = self.string()
        self.descend(-1)
        self.take()
        return key

    def map(self, place: Location) -> n.MapOf:
        keys, values = [], []
        while not self.accept("}"):
            if self.token.kind in _KEYS:
                keys.append(self.key())
            else:
                keys.append(self.expression())
                self.expect("=>", "`key: value` or `key => value`")
            values.append(self.expression())
            self.comma("}")
        return n.MapOf(place, tuple(keys), tuple(values))

    def string(self) -> n.Scalar | n.Interpolation:
        place, template = self.take().place, [self.take().value]
        parts: list[str | Expression] = [*template]
        while opener := self.accept("#{"):
            parts.append(self.expression())
            template += self.lexer.text[opener.start : self.expect("}", "`}`").end], self.token.value
            parts.append(self.take().value)
        self.take()
        if len(parts) == 1:
            return n.Scalar(place, template[0])
        return n.Interpolation(place, tuple(part for part in parts if part != ""), "".join(template))

    # Errors

    def unexpected(self, wanted: str, hint: str = "") -> ScriptError:
        token, previous = self.token, self.peek(-1)
        names = {"newline": "the end of the line", "eof": "the end of the file", "string": "a string"}
        if previous.kind == "unquote" and self.touches() and token.kind in _STARTS:
            hint = 'write a quote inside a string as `\\"`'
        elif previous.kind == ",":
            hint = hint or "remove the comma before it, or add what should follow that"
        elif token.value == "else:" or (previous.kind, token.kind) == ("else", "->"):
            hint = "in a block, `else` stands alone on its line"
        elif token.kind == ",":
            hint = "arguments go inside the parentheses, and a list inside `[...]`"
        elif token.kind in _STARTS and not hint and wanted != "a value":
            hint = "is a comma or an operator missing before it?"
        found = names.get(token.kind, f"`{token.value[:40]}`")
        return self.error(token.place, f"expected {wanted}, found {found}{'; ' if hint else ''}{hint}")

    def indent(self, token: Token) -> int:
        return self.indents[token.place.line - 1]

    def misplaced(self, opener: Token, token: Token, message: str) -> ScriptError:
        """`token` cannot be in this block. Its indentation tells whether it was meant to be."""
        margin = self.indent(opener) - 1 if token.kind in ("else", "after") else self.indent(opener)
        outside = token.place.line > opener.place.line and self.indent(token) <= margin
        return self.unclosed(opener) if outside or self.suspect else self.error(token.place, message)

    def unclosed(self, opener: Token) -> ScriptError:
        opener = self.suspect or opener
        if self.else_if and self.indent(self.else_if) == self.indent(opener):
            return self.error(
                self.else_if.place, f"`else if` opens a second block, which needs its own `end`; {USE_BRANCH}"
            )
        return self.error(opener.place, f"this `{opener.value}` is never closed; add its `end`")


def _shifted(place: Location, columns: int) -> Location:
    return Location(place.file, place.line, place.column + columns)
