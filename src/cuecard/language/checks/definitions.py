"""Checks of a bot's forms against one another: heads, declarations, duplicates and cycles."""

from cuecard.errors import Location
from cuecard.language import nodes as n
from cuecard.language.checks.symbols import SymbolTable, Vertex, inverse, reach
from cuecard.language.nodes import options_of

_HEADS = {
    "dialog": ("trigger", "label", "event", "attachment", "location", "radius"),
    "task": ("event", "before", "after"),
    "test": ("user", "claims", "locale", "timezone"),
}
_DECLARED = {"dialog": ("description", "in"), "task": ("description", "in", "out")}
_HOOKS = {"before": ("__user_message__", "__resolve__"), "after": ()}
_SPECIAL = """main root unknown unknown_location unknown_attachment unknown_event returning cancelled timeout closed
    error"""
_SPECIAL_DIALOGS = [f"__{name}__" for name in _SPECIAL.split()]


def check_definitions(symbols: SymbolTable) -> None:
    forms = symbols.source.forms
    top = [form for form in forms if isinstance(form, n.Definition)]
    if not symbols.partial and not any(form.kind == "dialog" and form.name in n.MAIN for form in top):
        scripts = [file for file in symbols.source.files if file.lower().endswith(".bubble")]
        file = min(scripts, key=lambda file: (file != "main.bubble", file), default="main.bubble")
        symbols.report(Location(file, 1, 1), "no-main", "the bot has nowhere to start; add `dialog main do ... end`")
    _shadows(symbols, top)
    for definition in symbols.definitions:
        _head(symbols, definition)
        _shadows(symbols, list(definition.inner))
    for form in forms:
        if isinstance(form, n.Declaration):
            symbols.allow(form.options, _DECLARED[form.kind], f"`declare {form.kind}`")
            _once(symbols, form, symbols.declarations[form.kind, form.name].place, f"the declaration of `{form.name}`")
            if form.name not in symbols.names[form.kind] and not symbols.partial:
                fix = symbols.suggest(form.name, symbols.names[form.kind], f"add `{form.kind} {form.name} do ... end`")
                symbols.report(form.place, "not-implemented", f"the {form.kind} `{form.name}` is only declared{fix}")
        elif isinstance(form, n.ConstantDefinition):
            first = symbols.source.places.get(form.name, symbols.constants[form.name].place)
            _once(symbols, form, first, f"`@{form.name}`")
    _cycles(symbols)


def _once(symbols: SymbolTable, form: n.Node, first: Location, subject: str) -> None:
    if first != form.place:
        symbols.report(form.place, "duplicate", f"{subject} is already at {first}; rename or remove one")


def _head(symbols: SymbolTable, form: n.Definition) -> None:
    symbols.allow(form.options, _HEADS.get(form.kind, ()), f"a {form.kind}")
    options = options_of(form)
    for hook, moments in _HOOKS.items():
        if form.kind == "task" and (target := options.get(hook)):
            if not isinstance(target, n.Name):
                symbols.report(target.place, "bad-argument", f"`{hook}:` takes the bare name of a dialog")
            elif target.name not in moments:
                symbols.require(target.place, "dialog", target.name)
    if form.kind == "dialog" and form.name.startswith("__") and form.name not in _SPECIAL_DIALOGS:
        fix = symbols.suggest(form.name, _SPECIAL_DIALOGS, "rename it")
        symbols.warn(form.place, "unknown-special-dialog", f"the runtime never starts `{form.name}`{fix}")
    firsts = {parameter.name: parameter.place for parameter in reversed(form.parameters)}
    for parameter in form.parameters:
        _once(symbols, parameter, firsts[parameter.name], f"the parameter `{parameter.name}`")


def _shadows(symbols: SymbolTable, siblings: list[n.Definition]) -> None:
    """A name leads to its first definition whose guard holds, so none after an unguarded one can run."""
    firsts: dict[tuple[str, str, int], Location] = {}
    for form in siblings:
        key = form.kind, n.dialog_name(form.name), len(form.parameters)
        if key in firsts and form.kind == "function":
            _once(symbols, form, firsts[key], f"the function `{form.name}`")
        elif key in firsts and not form.options:
            message = f"this never runs, as `{form.name}` at {firsts[key]} has no guard; rename it, or put it first"
            symbols.warn(form.place, "shadowed", message)
        elif form.name and form.kind != "test" and not form.guard:
            firsts.setdefault(key, form.place)


def _cycles(symbols: SymbolTable) -> None:
    """Find the strongly connected components, by Kosaraju's method. Functions may recurse, but not via a constant."""
    used_by, seen = inverse(symbols.uses), set[Vertex]()
    for root in reversed(list(reach(symbols.uses, symbols.uses, set()))):
        component = list(reach(used_by, [root], seen))
        names = sorted(
            vertex[1] for vertex in component if not isinstance(vertex, Location) and vertex[0] == "constant"
        )
        if len(component) > 1 and names:
            via = f", through {', '.join(f'`@{name}`' for name in names[1:6])}" if names[1:] else ""
            message = f"`@{names[0]}` depends on itself{via}; give it a value that does not"
            symbols.report(symbols.constants[names[0]].place, "constant-cycle", message)
