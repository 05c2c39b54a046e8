"""Checks of prompts and of `agentloop`. These mistakes are runtime errors that a bot may handle, so they only warn."""

from collections.abc import Collection
from typing import Any, NamedTuple

from cuecard.errors import Location, ScriptRuntimeError
from cuecard.language import nodes as n
from cuecard.language.checks.literals import check_schema
from cuecard.language.checks.prompt_places import PromptPlaces
from cuecard.language.checks.symbols import UNKNOWN, SymbolTable, Vertex, inverse, reach
from cuecard.language.nodes import options_of
from cuecard.language.prompts.prompt import PromptSpec, ToolReference, read_prompt

_ENDINGS = ("continue", "close", "stop", "halt", "reset")


class _Outline(NamedTuple):
    bindings: list[str]
    dialogs: list[str] | None
    """Its dialog tools, if its tools are known."""


def check_agents(symbols: SymbolTable, servers: Collection[str]) -> None:
    source = symbols.source
    by_id = {
        id: _outline(symbols, PromptPlaces(source, source.prompt_entries[id]), prompt, servers)
        for id, prompt in source.prompts.items()
    }
    by_place = {call.place: _inline(symbols, call, servers) for call, _ in symbols.calls["LLM.prompt"]}

    def outline(argument: n.Expression) -> _Outline | None:
        match symbols.origin(argument):
            case n.Index(target=n.Constant(name="prompts"), key=n.Scalar(value=str(id))):
                return by_id.get(id)
            case other:
                return by_place.get(other.place)

    for call, _ in symbols.calls["LLM.complete"] + symbols.calls["GPT.complete"]:
        if len(call.arguments) == 1 and (prompt := outline(call.arguments[0])):
            _bindings(symbols, call, prompt)
    loops = [(call, form) for call, form in symbols.calls["agentloop"] if call.arguments]
    # An inner dialog can run while its parent is active.
    runs = symbols.uses | {
        form.place: [*symbols.uses[form.place], *(i.place for i in form.inner)] for form in symbols.definitions
    }
    ending = set(reach(inverse(runs), (form for builtin in _ENDINGS for _, form in symbols.calls[builtin]), set()))
    handoffs: dict[Vertex, str] = {}
    seen: set[Vertex] = set()
    for call, _ in loops:
        _arguments(symbols, call)
        if not (prompt := outline(call.arguments[-1])):
            continue
        _bindings(symbols, call, prompt)
        for tool in prompt.dialogs or ():
            handoffs |= dict.fromkeys(reach(runs, [("dialog", tool)], seen), tool)
        if prompt.dialogs is not None and not (symbols.partial or any(("dialog", d) in ending for d in prompt.dialogs)):
            message = "no tool can end this `agentloop`; give its prompt a dialog tool that runs `continue`"
            symbols.warn(call.place, "endless-agentloop", message)
    for call, form in loops:
        if form in handoffs:
            message = f"nested agentloop is not supported, and the dialog tool `{handoffs[form]}` leads here"
            fix = "`continue` first, and start this loop after the other"
            symbols.warn(call.place, "nested-agentloop", f"{message}; {fix}")


def _arguments(symbols: SymbolTable, call: n.Call) -> None:
    *engines, prompt = map(symbols.origin, call.arguments)
    if isinstance(prompt, n.Scalar | n.Symbol | n.Interpolation | n.ListOf | n.MapOf):
        message = "agentloop requires a prompt; use `LLM.prompt(text: ...)` or `@prompts.ID`"
        symbols.warn(call.place, "not-a-prompt", message)
    for engine in map(symbols.value, engines):
        if engine not in (UNKNOWN, "legacy"):
            symbols.warn(call.place, "bad-engine", "the only other engine is `:legacy`; leave the engine out")
        elif engine == "legacy" and "legacy_agentloop" not in symbols.source.includes:
            message = "`:legacy` needs `include: [legacy_agentloop]` under `dev` in app.yaml"
            symbols.warn(call.place, "bad-engine", message)


def _bindings(symbols: SymbolTable, call: n.Call, prompt: _Outline) -> None:
    for name in set(prompt.bindings) - options_of(call).keys():
        if name not in symbols.writes[None] and not symbols.partial:
            fix = symbols.suggest(name, symbols.writes[None], "assign a global variable of that name first")
            symbols.warn(call.place, "unset-binding", f"the prompt reads `{name}`, which nothing sets{fix}")


def _inline(symbols: SymbolTable, call: n.Call, servers: Collection[str]) -> _Outline | None:
    options = options_of(call)
    fields = {key: symbols.value(node) for key, node in options.items()}
    if "text" in options and isinstance(text := symbols.origin(options["text"]), n.Interpolation):
        fields["text"] = "".join(part if isinstance(part, str) else "_" for part in text.parts)
    known: dict[str, Any] = {key: value for key, value in fields.items() if value is not UNKNOWN}
    if len(known) < len(fields):  # Some fields are only valid together.
        known = {"text": known.get("text", ""), "tools": known.get("tools"), "memory": "memory" in fields}
    try:
        prompt = read_prompt(known)
    except ScriptRuntimeError as error:
        if "unsupported" in str(error):
            symbols.report(call.place, "unsupported", str(error))
        else:
            symbols.warn(call.place, "bad-prompt", str(error))
        return None
    return _outline(
        symbols, PromptPlaces(symbols.source, call.place), prompt, servers, fields.get("tools") is not UNKNOWN
    )


def _outline(
    symbols: SymbolTable, places: PromptPlaces, prompt: PromptSpec, servers: Collection[str], whole: bool = True
) -> _Outline:
    """Check a prompt. Unless it is `whole`, it has tools that are not known before it runs."""
    for tool in prompt.tools:
        _tool(symbols, places.of_tool(tool), tool, servers)
    if prompt.response_json_schema is not None:
        check_schema(symbols, places.of_field("response_json_schema"), prompt.response_json_schema)
    names = {tool.name for tool in prompt.tools if tool.type != "knowledge"}
    searches = any(tool.type == "knowledge" for tool in prompt.tools)
    if whole and not any(tool.type == "mcp" for tool in prompt.tools):
        for link in prompt.links():
            is_added = (prompt.memory and link.startswith("memory_")) or (searches and link.startswith("knowledge_"))
            if link not in names and not is_added:
                fix = symbols.suggest(link, names, "add it to `tools`")
                message = f"the text links to `{link}`, a tool that the prompt lacks{fix}"
                symbols.warn(places.of_link(link), "unknown-tool-link", message)
    try:
        bindings = prompt.variables()
    except ScriptRuntimeError as error:
        symbols.warn(places.of_error(error), "bad-prompt", str(error))
        bindings = []
    return _Outline(bindings, [tool.name for tool in prompt.tools if tool.type == "dialog"] if whole else None)


def _tool(symbols: SymbolTable, place: Location, tool: ToolReference, servers: Collection[str]) -> None:
    kind, name = tool
    if kind == "knowledge" and name not in symbols.source.knowledge:
        symbols.warn(place, "unknown-tool", f'write the name of a folder of articles out, as in `folder: "{name}"`')
    if symbols.partial or kind == "knowledge" or (kind == "task" and name in symbols.python_tasks):
        return
    known, noun = (servers, "MCP server") if kind == "mcp" else (symbols.names[kind], kind)
    if name not in known:
        fix = symbols.suggest(name, known, "add it under `mcp` in app.yaml" if kind == "mcp" else "define it")
        symbols.warn(place, "unknown-tool", f"the prompt's tools name the {noun} `{name}`, which does not exist{fix}")
    elif kind != "mcp":
        needed = ("description", "in", "out") if kind == "task" else ("description",)
        declaration = symbols.declarations.get((kind, name))
        if missing := [f"{key}: ..." for key in needed if not declaration or key not in options_of(declaration)]:
            addition = ", ".join(missing if declaration else [f"declare {kind} {name}", *missing])
            message = f"`{name}` is a tool, so it needs a full declaration; add `{addition}`"
            symbols.warn(declaration.place if declaration else place, "undeclared-tool", message)
