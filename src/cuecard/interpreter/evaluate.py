"""Evaluating what is left of an expression once its calls have become steps. None of it can wait."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from cuecard.interpreter import matching
from cuecard.interpreter.registry import Context
from cuecard.interpreter.values import operators, queries
from cuecard.interpreter.values.types import Atom, Entity, Intent, Utterance, Value, bounded, text, truthy
from cuecard.language import nodes
from cuecard.language.ir import Temporary


class Scope(Context, Protocol):
    temporaries: dict[str, Value]

    def variable(self, name: str) -> Value: ...

    def localized(self, value: Value) -> Value: ...


def evaluate(node: Any, scope: Scope) -> Value:
    kind = type(node)
    if kind is nodes.Scalar:
        return node.value
    return scope.variable(node.name) if kind is nodes.Name else _RULES[kind](node, scope)


def pairs(node: nodes.MapOf, scope: Scope) -> dict[str, Value]:
    return {text(evaluate(k, scope)): evaluate(v, scope) for k, v in zip(node.keys, node.values, strict=True)}


def _binary(node: nodes.Binary, scope: Scope) -> Value:
    left = evaluate(node.left, scope)
    match node.operator:
        case "&&" | "||":
            return evaluate(node.right, scope) if truthy(left) == (node.operator == "&&") else left
        case "==" | "!=":
            return _same(left, evaluate(node.right, scope), scope) == (node.operator == "==")
    return operators.BINARY[node.operator](left, evaluate(node.right, scope))


def _same(left: Value, right: Value, scope: Scope) -> bool:
    """A message that no intent has claimed is tried against the one that it is compared with."""
    if isinstance(left, Utterance) and isinstance(right, Intent | Entity) and left.get("intent") is None:
        return matching.match(scope, right, left) is not None
    if isinstance(right, Utterance) and isinstance(left, Intent | Entity):
        return _same(right, left, scope)
    return operators.equal(left, right)


def _unary(node: nodes.Unary, scope: Scope) -> Value:
    value = evaluate(node.operand, scope)
    return (
        not truthy(value) if node.operator == "!" else operators.BINARY["*"](value, -1 if node.operator == "-" else 1)
    )


def _index(node: nodes.Index, scope: Scope) -> Value:
    container, key = evaluate(node.target, scope), evaluate(node.key, scope)
    if isinstance(container, list) and operators.is_query(key):
        return queries.select(container, key)
    return operators.read(container, key)


def _interpolation(node: nodes.Interpolation, scope: Scope) -> str:
    parts = [part if isinstance(part, str) else text(evaluate(part, scope)) for part in node.parts]
    bounded(sum(map(len, parts)))
    return "".join(parts)


def _map(node: nodes.MapOf, scope: Scope) -> Value:
    fields = pairs(node, scope)
    return scope.localized(fields) if "$i18n" in fields else fields


_RULES: dict[type, Callable[[Any, Scope], Value]] = {
    nodes.Symbol: lambda node, scope: Atom(node.name),
    nodes.Constant: lambda node, scope: scope.constant(node.name),
    Temporary: lambda node, scope: scope.temporaries[node.slot] if node.kept else scope.temporaries.pop(node.slot),
    nodes.ListOf: lambda node, scope: [evaluate(item, scope) for item in node.items],
    nodes.MapOf: _map,
    nodes.Interpolation: _interpolation,
    nodes.Index: _index,
    nodes.Unary: _unary,
    nodes.Binary: _binary,
}
