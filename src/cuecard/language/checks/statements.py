"""Checks of each statement and expression. This pass also notes the calls and variables that the other checks read."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from cuecard.errors import Location
from cuecard.language import nodes as n
from cuecard.language.checks.symbols import SymbolTable
from cuecard.language.nodes import options_of
from cuecard.language.signatures import UNSUPPORTED_QUERY_OPERATORS, Signature

_ONE, _NONE = Signature(1, 1), Signature(0, 0)
_FORMS = {
    **dict.fromkeys(("if", "unless", "repeat", "mock", "unmock", "perform", "remember", "forget", "unset"), _ONE),
    **dict.fromkeys(("invoke", "goto"), Signature(1, 1, converses=True)),
    "buttons": Signature(1, 1, frozenset({"class"}), converses=True),
    "branch": Signature(0, 1),
    "once": _NONE,
    "break": Signature(0, 0, statement=True),
    "return": Signature(0, 1, statement=True),
    "reset": Signature(0, 1, converses=True, statement=True),
}
"""The calls that the compiler gives meaning to, beside `random` with a block."""
_BLOCKS = {
    **dict.fromkeys(("if", "unless"), ("statements", "`else`")),
    **dict.fromkeys(("repeat", "random", "mock"), ("statements",)),
    "once": ("statements", "`after`"),
    "branch": ("`->` clauses", "`else`"),
    "buttons": ("`->` clauses",),
}
_TARGETS = {
    "invoke": "dialog",
    "goto": "dialog",
    "reset": "dialog",
    "perform": "task",
    "mock": "task",
    "unmock": "task",
}
_BUTTON_ACTIONS = ("open", "event", "postback", "call")
_UNSUPPORTED = (
    "reply react redirect submit talk template wait match elixir score dial dial_bridge dial_cancel refer hold unhold "
    "switch_voice query oauth_link mail sms_notify"
)
_HINTS = {
    **dict.fromkeys(("for", "while", "each"), "loop with `repeat item in list do`"),
    **dict.fromkeys(("case", "cond", "switch"), "choose with `branch do`"),
    **dict.fromkeys(("print", "puts", "IO.puts"), "write `say` for the user, or `log` for yourself"),
    "len": "write `length`",
    "null": "write `nil`",
    "_": "the clause for all other cases is `true ->`, or an `else` block",
}


class Scope(NamedTuple):
    form: Location
    kind: str
    """The kind of form, or `mock`, `guard` or `head`."""
    looping: bool = False


class Statements:
    def __init__(
        self, symbols: SymbolTable, builtins: Mapping[str, Signature], test_builtins: Mapping[str, Signature]
    ) -> None:
        self.symbols = symbols
        builtins = {name: builtins[name] for name in builtins if name[0] != "%"}  # Only the compiler can write those.
        functions: dict[str, Signature] = {}
        for form in (form for form in symbols.definitions if form.kind == "function"):
            taken = builtins.get(form.name, _NONE)
            if form.name in _FORMS or taken.converses or taken.statement:
                symbols.report(form.place, "duplicate", f"`{form.name}` is a statement; rename this function")
                continue
            count = len(form.parameters)
            others = functions.get(form.name, Signature(count, count))
            functions[form.name] = Signature(min(count, others.least), max(count, others.most))
        self.builtins = {**builtins, **functions, **_FORMS}
        self.test_builtins = {**builtins, **test_builtins, **functions, **_FORMS}
        del self.builtins["mock"], self.builtins["unmock"]

    def check(self) -> None:
        for form in self.symbols.source.forms:
            if isinstance(form, n.ConstantDefinition):
                self.visit(form.value, Scope(form.place, "constant"))
            elif isinstance(form, n.Declaration):
                self.visit(form.options, Scope(form.place, "head"))
        for form in self.symbols.definitions:
            scope, head = Scope(form.place, form.kind), Scope(form.place, "head")
            for key, value in options_of(form).items():
                if form.kind != "task" or key not in ("before", "after"):
                    self.visit(value, head)
            for parameter in form.parameters:
                self.write(n.Name(parameter.place, parameter.name), scope)
                self.visit(parameter.schema, head)
            self.visit(form.returns, head)
            self.visit(form.guard, scope if form.kind == "function" else Scope(form.place, "guard"))
            self.body(form.body, scope)
        self.variables()

    def body(self, statements: tuple[n.Expression, ...], scope: Scope, yields: bool = False) -> None:
        """`yields` says that the last statement's value is used."""
        builtins = self.test_builtins if scope.kind == "test" else self.builtins
        for statement in statements:
            used = yields and statement is statements[-1]
            if isinstance(statement, n.Name) and (not used or builtins.get(statement.name, _NONE).statement):
                statement = n.Call(statement.place, statement.name)
                if (signature := builtins.get(statement.name)) and not signature.statement and not signature.least:
                    message = f"`{statement.name}` alone is not a statement; add its parentheses or its block"
                    self.symbols.report(statement.place, "not-a-statement", message)
                    continue
            if isinstance(statement, n.Call):
                self.call(statement, scope, used)
                continue
            self.visit(statement, scope)
            acts = isinstance(statement, n.Binary) and statement.operator in ("&&", "||")
            if not (used or acts or isinstance(statement, n.Assign)):
                message = "this value is never used; `say` it, `return` it, or assign it with `=`"
                self.symbols.warn(statement.place, "unused-value", message)

    def visit(self, node: object, scope: Scope) -> None:
        symbols = self.symbols
        match node:
            case n.Call():
                self.call(node, scope, used=True)
            case n.Name():
                symbols.reads[node] = self.owner(node.name, scope)
            case n.Constant(name="knowledge") if "knowledge" not in symbols.names["constant"]:
                self.unsupported(node.place, "`@knowledge`")
            case n.Constant():
                symbols.require(node.place, "constant", node.name)
                symbols.uses[scope.form].append(("constant", node.name))
            case n.Assign():
                self.write(node.target, scope, node.value)
                self.visit(node.value, scope)
            case n.Index(target=n.Constant(name="prompts" | "schemas" as group), key=n.Scalar(value=name)) if (
                group in symbols.source.data.keys() - symbols.source.incomplete
                and name not in symbols.source.data[group]
            ):
                fix = symbols.suggest(str(name), symbols.source.data[group], f"add it to `{group}.yaml`")
                symbols.report(node.key.place, f"unknown-{group[:-1]}", f"no {group[:-1]} named `{name}`{fix}")
            case n.Index():
                self.query(node.key)
                self.visit((node.target, node.key), scope)
            case n.MapOf():
                seen: dict[object, n.Scalar] = {}
                for key in node.keys:
                    if isinstance(key, n.Scalar) and seen.setdefault(str(key.value), key) is not key:
                        message = f"`{key.value}` is given twice, and only the last one counts; remove one"
                        symbols.warn(key.place, "duplicate-key", message)
                self.visit(node.keys + node.values, scope)
            case n.Binary():
                self.visit((node.left, node.right), scope)
            case n.Unary(operand=parts) | n.ListOf(items=parts) | n.Interpolation(parts=parts):
                self.visit(parts, scope)
            case tuple():
                for part in node:
                    self.visit(part, scope)

    def call(self, call: n.Call, scope: Scope, used: bool) -> None:
        symbols, name, arguments = self.symbols, call.name, call.arguments
        builtins = self.test_builtins if scope.kind == "test" else self.builtins
        signature = _NONE if name == "random" and call.block else builtins.get(name)
        if signature and name in symbols.names["function"]:
            symbols.uses[scope.form].append(("function", name))
        elif signature is None or (name == "template" and not used):
            self.unknown(call, builtins, scope)
            self.block(call, scope, used=True)
            # The arguments of a misspelt `invoke` are not variables.
            return self.visit((*(a for a in arguments if not isinstance(a, n.Name)), call.options), scope)
        elif scope.kind != "test":
            symbols.calls[name].append((call, scope.form))
        if signature.converses and scope.kind not in ("dialog", "test"):
            message = f"only a dialog can use `{name}`, not a {scope.kind}; move this to a dialog"
            symbols.report(call.place, "conversation-outside-dialog", message)
        self.arity(call, signature)
        self.parts(call)
        options: object = call.options
        match name, arguments:
            case _, [target, *_] if name in _TARGETS:
                arguments = self.target(name, target, scope)
            case "prompt", _ if dialog := options_of(call).get("dialog"):
                others = (value for value in options_of(call).values() if value is not dialog)
                options = (*self.target(name, dialog, scope), *others)
            case "remember" | "forget" | "unset", [path]:
                path = n.root_of(path)
                if not isinstance(path, n.Name):
                    symbols.report(path.place, "bad-argument", f"`{name}` takes a variable, as in `{name} user.city`")
                elif name == "remember":  # It may come back from an earlier conversation.
                    self.write(path, scope)
            case "repeat", [n.Binary(operator="in", left=variable, right=items)]:
                if not isinstance(variable, n.Name):
                    message = "name each item with a plain variable: `item in list`"
                    symbols.report(variable.place, "bad-argument", message)
                else:
                    symbols.loops[self.owner(variable.name, scope), variable.name] = items
                self.write(variable, scope)
                arguments = (items,)
            case "break", _ if not scope.looping:
                symbols.report(call.place, "break-outside-repeat", "`break` only ends a `repeat`; leave with `return`")
            case "return", _ if scope.kind in ("constant", "guard", "head"):
                symbols.report(call.place, "not-a-statement", f"a {scope.kind} is only a value; remove `return`")
            case "if" | "unless", [n.Assign(value=n.Scalar()) as condition]:
                symbols.warn(condition.place, "assignment-in-condition", "`=` assigns; compare with `==`")
            case "filter", _ if name not in symbols.names["function"]:
                self.query((arguments[1:], call.options))
            case "emit", _ if isinstance(to := options_of(call).get("to"), n.Symbol):
                if to.name in ("master", "chat_bubble"):
                    self.unsupported(to.place, f"`:{to.name}`")
        self.visit((*arguments, options), scope)
        return self.block(call, scope, used)

    def arity(self, call: n.Call, signature: Signature) -> None:
        is_form = call.name in _FORMS and call.name != "return"  # For these, pairs never stand for an argument.
        takes_options = signature.any_options or bool(signature.options) or is_form
        least, most = signature.least, signature.most
        given = len(call.arguments)
        if call.options and not takes_options:
            given += 1
        if call.name.startswith("http_") and given > most and call.options:
            advice = 'give the body as an option, as in `json: %{a: 1}, headers: %{b: "c"}`'
            self.symbols.report(call.place, "wrong-arity", f"`{call.name}` takes a body or options, not both; {advice}")
            return
        if not signature.any_options and (takes_options or len(call.arguments) == most):
            self.symbols.allow(call.options, signature.options, f"`{call.name}`")
            given = len(call.arguments)
        if not least <= given <= most:
            noun = "argument" if most == 1 else "arguments"
            wanted = f"{least} to {most} arguments" if least < most else f"{most} {noun}"
            fix = "add what is missing" if given < least else "remove the rest, or add parentheses to group them"
            self.symbols.report(call.place, "wrong-arity", f"`{call.name}` takes {wanted}, not {given}; {fix}")

    def parts(self, call: n.Call) -> None:
        """Check that a call's block holds only what that call takes."""
        allowed, block = _BLOCKS.get(call.name, ()), call.block
        message = ""
        if block is None:
            message = "needs a block; add `do ... end`" if allowed and call.name != "random" else ""
        elif not allowed:
            message = "takes no block; remove `do ... end`, or put parentheses around the call that it is meant for"
        else:
            held = {"statements": block.body or None, "`->` clauses": block.clauses or None}
            held |= {"`else`": block.otherwise, "`after`": block.after}
            if extra := [part for part, content in held.items() if content is not None and part not in allowed]:
                message = f"takes no {extra[0]}; its block holds {' and '.join(allowed)}"
        if message:
            self.symbols.report(call.place, "bad-block", f"`{call.name}` {message}")

    def block(self, call: n.Call, scope: Scope, used: bool) -> None:
        if not (block := call.block):
            return
        if call.name == "mock":
            scope = Scope(call.place, "mock")
        elif call.name == "repeat":
            scope, used = scope._replace(looping=True), False
        for clause in block.clauses:
            self.visit(clause.head, scope)
            self.body(clause.body, scope, used or call.name == "buttons")
            if call.name == "buttons" and not _is_button_action(clause.body):
                message = "a button has one action: `open`, `event`, `postback` or `call`"
                self.symbols.report(clause.place, "bad-block", message)
        # Any statement of these two may be the one that runs.
        bodies = [(statement,) for statement in block.body] if call.name in ("random", "once") else [block.body]
        for body in (*bodies, block.otherwise or (), block.after or ()):
            self.body(body, scope, used)

    def target(self, builtin: str, target: n.Expression, scope: Scope) -> tuple[n.Expression, ...]:
        """Check the dialog or task that a statement names, and give the arguments that it passes."""
        kind, bare = _TARGETS.get(builtin, "dialog"), builtin in ("mock", "unmock", "prompt")
        if isinstance(target, n.Name) or (
            isinstance(target, n.Call) and not (bare or target.arguments or target.block)
        ):
            self.symbols.require(target.place, kind, target.name)
            if builtin != "reset":  # It empties the stack, so its dialog does not run within this one.
                self.symbols.uses[scope.form].append((kind, target.name))
            return (target.options,) if isinstance(target, n.Call) and target.options else ()
        message = f"`{builtin}` takes the bare name of a {kind}{'' if bare else ', or `name(key: value)`'}"
        self.symbols.report(target.place, "bad-argument", message)
        return ()

    def unknown(self, call: n.Call, builtins: Mapping[str, Signature], scope: Scope) -> None:
        symbols, name = self.symbols, call.name
        if name in _UNSUPPORTED.split() or name.startswith("xml_"):
            self.unsupported(call.place, f"`{name}`")
        elif not symbols.partial:
            if name in self.test_builtins:
                fix = "; it is only for `test` blocks"
            elif name in symbols.names["dialog"]:
                fix = f"; write `invoke {name}`"
            elif name in symbols.names["task"]:
                fix = f"; write `perform {name}`"
            elif name in symbols.writes[self.owner(name, scope)]:
                fix = f"; it is a variable, as in `return {name}`, `{name} - 1` or `{name}[0]` (the spaces matter)"
            else:
                fix = self.suggest(name, builtins, "correct or define it")
            symbols.report(call.place, "unknown-function", f"no statement or function named `{name}`{fix}")

    def suggest(self, name: str, known: Collection[str], otherwise: str) -> str:
        return f"; {_HINTS[name]}" if name in _HINTS else self.symbols.suggest(name, known, otherwise)

    def unsupported(self, place: Location, feature: str) -> None:
        message = f"{feature} is unsupported; remove it, or do its job in a Python tool"
        self.symbols.report(place, "unsupported", message)

    def query(self, query: object) -> None:
        for node in n.walk(query) if isinstance(query, tuple | n.MapOf) else ():
            for key in node.keys if isinstance(node, n.MapOf) else ():
                if isinstance(key, n.Scalar) and key.value in UNSUPPORTED_QUERY_OPERATORS:
                    self.unsupported(key.place, f"`{key.value}`")

    def owner(self, name: str, scope: Scope) -> Location | None:
        local = scope.kind in ("function", "constant") or (name[0] == "_" and name != "_args")
        return scope.form if local else None

    def write(self, path: n.Expression, scope: Scope, value: n.Expression | None = None) -> None:
        while isinstance(path, n.Index):
            self.query(path.key)
            self.visit(path.key, scope)
            path, value = path.target, None
        if isinstance(path, n.Name):
            self.symbols.writes[self.owner(path.name, scope)].setdefault(path.name, []).append(value)

    def variables(self) -> None:
        symbols = self.symbols
        firsts = {(owner, read.name): read.place for read, owner in reversed(symbols.reads.items())}
        for (owner, name), place in firsts.items():
            if name in symbols.writes[owner] or (symbols.partial and not owner):
                continue
            if name == "visitor":
                self.unsupported(place, "`visitor`")
                continue
            advice = "assign it first"
            if owner:
                advice = "a name with `_` is local" if name[0] == "_" else "functions and constants see no globals"
            if name in symbols.names["constant"]:
                fix = f"; did you mean `@{name}`?"
            elif self.builtins.get(name, _ONE).least == 0:
                fix = f"; did you mean `{name}()`?"
            else:
                fix = self.suggest(name, symbols.writes[owner], advice)
            symbols.warn(place, "unset-variable", f"`{name}` is never set{' here' if owner else ''}, so it is nil{fix}")


def _is_button_action(body: tuple[n.Expression, ...]) -> bool:
    return len(body) == 1 and isinstance(body[0], n.Call) and body[0].name in _BUTTON_ACTIONS
