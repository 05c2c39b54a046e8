"""Checks of the patterns and JSON Schemas that are written out in a bot's files."""

from collections.abc import Collection
from typing import Any

from cuecard.errors import Location, ScriptRuntimeError
from cuecard.language import nodes as n
from cuecard.language.checks.symbols import UNKNOWN, SymbolTable
from cuecard.language.nodes import options_of
from cuecard.language.signatures import PREFILLED_CONSENT, UPLOADS
from cuecard.understanding.patterns import compile_pattern, reads_as_pattern


def check_literals(symbols: SymbolTable) -> None:
    _patterns(symbols)
    source = symbols.source
    for name, schema in source.data.get("schemas", {}).items():
        check_schema(symbols, source.places[f"schemas.{name}"], schema)
    schemas = [options_of(form).get(key) for form in symbols.declarations.values() for key in ("in", "out")]
    for form in symbols.definitions:
        schemas += form.returns, *(parameter.schema for parameter in form.parameters)
    for node in {node.place: node for node in map(symbols.origin, filter(None, schemas))}.values():
        match node:
            case n.Index(target=n.Constant(name="schemas")):
                pass
            case n.Name() if node.name not in symbols.writes[symbols.reads.get(node)]:
                message = 'a type is written as a JSON Schema, such as `%{type: "string"}`'
                symbols.report(node.place, "bad-schema", message)
            case _:
                check_schema(symbols, node.place, symbols.value(node))


def check_env(symbols: SymbolTable, env: Collection[str]) -> None:
    for node in n.walk(tuple(symbols.source.forms)):
        match node:
            case n.Index(target=n.Constant(name="env"), key=n.Scalar(value=str(name))) if name not in env:
                advice = symbols.suggest(name, env, "add it there")
                symbols.warn(node.place, "unknown-env", f"`env` in app.yaml has no `{name}`{advice}")


def check_schema(symbols: SymbolTable, place: Location, schema: Any) -> None:
    import jsonschema_rs

    if schema is UNKNOWN or "$i18n" in repr(schema):  # A translated one is checked once its locale is known.
        return
    try:
        if not isinstance(schema, dict | bool):
            raise ValueError('write a map, such as `%{type: "string"}`')
        jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ValidationError as error:
        path, cause = error.instance_path, error.message[:300]
        if path[-1:] == ["type"]:
            types = ("string", "number", "integer", "boolean", "object", "array", "null")
            fix = symbols.suggest(str(error.instance), types, f"use {', '.join(types)}")
            cause = f"no type named `{error.instance}`{fix}"
        where = f" at `{'.'.join(map(str, path))}`" if path else ""
        symbols.report(place, "bad-schema", f"this is not a JSON Schema{where}: {cause}")
    except ValueError as error:
        symbols.report(place, "bad-schema", f"this is not a JSON Schema: {error}")


def _patterns(symbols: SymbolTable) -> None:
    for name, intent in symbols.source.intents.items():
        for text in intent["match"]:
            _pattern(symbols, symbols.source.places[name], text)
    matchers = [options_of(form).get("trigger") for form in symbols.definitions]
    matchers += [
        options_of(call).get("match") for builtin in ("intent", "entity") for call, _ in symbols.calls[builtin]
    ]
    for call, _ in symbols.calls["ask"]:  # The strings in a list are choices, which need not be patterns.
        match (expecting := options_of(call).get("expecting")) and symbols.origin(expecting):
            case n.Scalar():
                matchers.append(expecting)
            case n.ListOf(items=items):
                matchers += [item for item in map(symbols.origin, items) if _is_listed_pattern(symbols, item)]
                if prefill := options_of(call).get("prefill"):
                    _prefill(symbols, prefill.place, [symbols.origin(item) for item in items])
            case n.Symbol(place, name) if name not in UPLOADS:
                advice = f'write a pattern, such as "[number]", or one of :{", :".join(UPLOADS)}'
                symbols.report(place, "bad-pattern", f"`expecting:` cannot take `:{name}`; {advice}")
    seen = set()
    for node in map(symbols.origin, filter(None, matchers)):
        if node.place not in seen:
            seen.add(node.place)
            if isinstance(node, n.ListOf):
                matchers += node.items
            elif isinstance(node, n.Scalar) and isinstance(node.value, str):
                _pattern(symbols, node.place, node.value)


def _prefill(symbols: SymbolTable, place: Location, choices: list[n.Expression]) -> None:
    from cuecard.understanding.yes_no import yes_no_pair

    labels = [choice.value for choice in choices if isinstance(choice, n.Scalar) and isinstance(choice.value, str)]
    if yes_no_pair(labels, symbols.source.bot["locale"]):
        symbols.report(place, "bad-argument", PREFILLED_CONSENT)


def _is_listed_pattern(symbols: SymbolTable, item: n.Expression) -> bool:
    """Warns where a choice may have been meant. An entity such as "[email]" is plainly no label."""
    if not (isinstance(item, n.Scalar) and isinstance(item.value, str) and reads_as_pattern(item.value)):
        return False
    if not compile_pattern(item.value).kinds:
        advice = "for a label write `entity(label: ...)`, and for a pattern `entity(match: ...)`"
        symbols.warn(item.place, "choice-is-pattern", f"this choice is read as a pattern, and is not offered; {advice}")
    return True


def _pattern(symbols: SymbolTable, place: Location, text: str) -> None:
    try:
        pattern = compile_pattern(text)
    except ScriptRuntimeError as error:
        symbols.report(place, "unsupported" if str(error).endswith("unsupported") else "bad-pattern", str(error))
        return
    for name in pattern.concepts:
        symbols.require(place, "constant", name)
    for kind in pattern.unmatchable:
        nearest = {"moment": "time", "money": "amount_of_money"}.get(kind)
        advice = f"use `[{nearest}]`" if nearest else f"capture words with `[1+={kind}]`"
        symbols.report(place, "unmatchable-entity", f"nothing recognises `[{kind}]`; {advice}")
