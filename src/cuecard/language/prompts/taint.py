"""Taint tracking for the strings that a script builds for `LLM.prompt`, so that no value is read as a role or a tag."""

from collections.abc import Sequence

from cuecard.language import nodes
from cuecard.language.nodes import Binary, Call, Expression, ListOf, Scalar, options_of


def prompt_texts(body: Sequence[Expression]) -> tuple[Expression | None, ...]:
    calls = (node for node in nodes.walk(tuple(body)) if isinstance(node, Call) and node.name == "LLM.prompt")
    return tuple(options_of(call).get("text") for call in calls)


def with_origins(node: Expression) -> Expression:
    """A string that is built for a prompt, made to remember which parts its author wrote and which were put in."""
    parts = _parts(node)
    if not any(map(_is_string, parts)):
        return node
    roots = map(nodes.root_of, parts)
    origins = "".join("w" if _is_string(root) or isinstance(root, nodes.Constant) else "v" for root in roots)
    return Call(node.place, "%template", (Scalar(node.place, origins), ListOf(node.place, tuple(parts))))


def _parts(node: Expression) -> list[Expression]:
    """What a string is joined from."""
    if isinstance(node, nodes.Interpolation):
        return [Scalar(node.place, part) if isinstance(part, str) else part for part in node.parts]
    if isinstance(node, Binary) and node.operator in ("+", "<>"):
        parts = _parts(node.left) + _parts(node.right)
        return parts if any(map(_is_string, parts)) else [node]
    return [node]


def _is_string(node: Expression) -> bool:
    return isinstance(node, Scalar) and isinstance(node.value, str)
