"""Checks of prompts and of `agentloop`. These mistakes are runtime errors that a bot may handle, so they only warn."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from cuecard.errors import Location, ScriptRuntimeError
from cuecard.language import nodes as n
from cuecard.language.checks.literals import check_schema
from cuecard.language.checks.symbols import UNKNOWN, SymbolTable, Vertex, inverse, reach
from cuecard.language.nodes import options_of
from cuecard.language.prompts.prompt import Prompt, ToolReference, read_prompt

_ENDINGS = ("continue", "close", "stop", "halt", "reset")


class _Outline(NamedTuple):
    bindings: list[str]
    dialogs: list[str] | None
    """Its dialog tools, if its tools are known."""


def check_agents(bot: SymbolTable, servers: Collection[str]) -> None:
    source = bot.source
    by_id = {id: _outline(bot, source.places[f"prompts.{id}"], p, servers) for id, p in source.prompts.items()}
    by_place = {call.place: _inline(bot, call, servers) for call, _ in bot.calls["LLM.prompt"]}

    def outline(argument: n.Expression) -> _Outline | None:
        match bot.origin(argument):
            case n.Index(target=n.Constant(name="prompts"), key=n.Scalar(value=str(id))):
                return by_id.get(id)
            case other:
                return by_place.get(other.place)

    for call, _ in bot.calls["LLM.complete"] + bot.calls["GPT.complete"]:
        if len(call.arguments) == 1 and (prompt := outline(call.arguments[0])):
            _bindings(bot, call, prompt)
    loops = [(call, form) for call, form in bot.calls["agentloop"] if call.arguments]
    # An inner dialog can run while its parent is active.
    runs = bot.uses | {form.place: [*bot.uses[form.place], *(i.place for i in form.inner)] for form in bot.definitions}
    ending = set(reach(inverse(runs), (form for builtin in _ENDINGS for _, form in bot.calls[builtin]), set()))
    handoffs: dict[Vertex, str] = {}
    seen: set[Vertex] = set()
    for call, _ in loops:
        _arguments(bot, call)
        if not (prompt := outline(call.arguments[-1])):
            continue
        _bindings(bot, call, prompt)
        for tool in prompt.dialogs or ():
            handoffs |= dict.fromkeys(reach(runs, [("dialog", tool)], seen), tool)
        if prompt.dialogs is not None and not (bot.partial or any(("dialog", d) in ending for d in prompt.dialogs)):
            message = "no tool can end this `agentloop`; give its prompt a dialog tool that runs `continue`"
            bot.warn(call.place, "endless-agentloop", message)
    for call, form in loops:
        if form in handoffs:
            message = f"nested agentloop is not supported, and the dialog tool `{handoffs[form]}` leads here"
            bot.warn(
                call.place, "nested-agentloop", f"{message}; `continue` first, and start this loop after the other"
            )


def _arguments(bot: SymbolTable, call: n.Call) -> None:
    *engines, prompt = map(bot.origin, call.arguments)
    if isinstance(prompt, n.Scalar | n.Symbol | n.Interpolation | n.ListOf | n.MapOf):
        bot.warn(
            call.place, "not-a-prompt", "agentloop requires a prompt; use `LLM.prompt(text: ...)` or `@prompts.ID`"
        )
    for engine in map(bot.value, engines):
        if engine not in (UNKNOWN, "legacy"):
            bot.warn(call.place, "bad-engine", "the only other engine is `:legacy`; leave the engine out")
        elif engine == "legacy" and "legacy_agentloop" not in bot.source.includes:
            bot.warn(call.place, "bad-engine", "`:legacy` needs `include: [legacy_agentloop]` under `dev` in app.yaml")


def _bindings(bot: SymbolTable, call: n.Call, prompt: _Outline) -> None:
    for name in set(prompt.bindings) - options_of(call).keys():
        if name not in bot.writes[None] and not bot.partial:
            fix = bot.suggest(name, bot.writes[None], "assign a global variable of that name first")
            bot.warn(call.place, "unset-binding", f"the prompt reads `{name}`, which nothing sets{fix}")


def _inline(bot: SymbolTable, call: n.Call, servers: Collection[str]) -> _Outline | None:
    options = options_of(call)
    fields = {key: bot.value(node) for key, node in options.items()}
    if "text" in options and isinstance(text := bot.origin(options["text"]), n.Interpolation):
        fields["text"] = "".join(part if isinstance(part, str) else "_" for part in text.parts)
    known: dict[str, Any] = {key: value for key, value in fields.items() if value is not UNKNOWN}
    if len(known) < len(fields):  # Some fields are only valid together.
        known = {"text": known.get("text", ""), "tools": known.get("tools"), "memory": "memory" in fields}
    try:
        prompt = read_prompt(known)
    except ScriptRuntimeError as fault:
        if "unsupported" in str(fault):
            bot.report(call.place, "unsupported", str(fault))
        else:
            bot.warn(call.place, "bad-prompt", str(fault))
        return None
    return _outline(bot, call.place, prompt, servers, fields.get("tools") is not UNKNOWN)


def _outline(
    bot: SymbolTable, place: Location, prompt: Prompt, servers: Collection[str], whole: bool = True
) -> _Outline:
    """Check a prompt. Unless it is `whole`, it has tools that are not known before it runs."""
    for tool in prompt.tools:
        _tool(bot, place, tool, servers)
    if prompt.response_json_schema is not None:
        check_schema(bot, place, prompt.response_json_schema)
    names = {tool.name for tool in prompt.tools}
    if whole and not any(tool.type == "mcp" for tool in prompt.tools):
        for link in prompt.links():
            if link not in names and not (prompt.memory and link.startswith("memory_")):
                fix = bot.suggest(link, names, "add it to `tools`")
                bot.warn(place, "unknown-tool-link", f"the text links to `{link}`, a tool that the prompt lacks{fix}")
    try:
        bindings = prompt.variables()
    except ScriptRuntimeError as fault:
        bot.warn(place, "bad-prompt", str(fault))
        bindings = []
    return _Outline(bindings, [tool.name for tool in prompt.tools if tool.type == "dialog"] if whole else None)


def _tool(bot: SymbolTable, place: Location, tool: ToolReference, servers: Collection[str]) -> None:
    kind, name = tool
    if bot.partial or (kind == "task" and name in bot.python_tasks):
        return
    known, noun = (servers, "MCP server") if kind == "mcp" else (bot.names[kind], kind)
    if name not in known:
        fix = bot.suggest(name, known, "add it under `mcp` in app.yaml" if kind == "mcp" else "define it")
        bot.warn(place, "unknown-tool", f"the prompt's tools name the {noun} `{name}`, which does not exist{fix}")
    elif kind != "mcp":
        needed = ("description", "in", "out") if kind == "task" else ("description",)
        declaration = bot.declarations.get((kind, name))
        if missing := [f"{key}: ..." for key in needed if not declaration or key not in options_of(declaration)]:
            addition = ", ".join(missing if declaration else [f"declare {kind} {name}", *missing])
            message = f"`{name}` is a tool, so it needs a full declaration; add `{addition}`"
            bot.warn(declaration.place if declaration else place, "undeclared-tool", message)
