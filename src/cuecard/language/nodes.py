"""The syntax tree.

As in Elixir, a statement is a call: `say`, `if` and `repeat` are all `Call` nodes, and the compiler gives them meaning.
No two expressions share a place, because a saved conversation refers to an expression by its place.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

from cuecard.errors import Location

MAIN = ("main", "__main__")
"""Two names for the one dialog."""


class Node(Struct, frozen=True, gc=False):  # a tree has no cycles, and the collector would walk it again and again
    place: Location


class Scalar(Node, frozen=True):
    """A number, `true`, `false`, `nil`, or a string without interpolation."""

    value: str | int | float | bool | None


class Symbol(Node, frozen=True):
    """An atom, such as `:asc`."""

    name: str


class Interpolation(Node, frozen=True):
    """A string with `#{...}` in it. `template` is its text with those left as written: the key to its translation."""

    parts: tuple[str | Expression, ...]
    template: str


class ListOf(Node, frozen=True):
    items: tuple[Expression, ...]


class MapOf(Node, frozen=True):
    """`%{a: 1}` or `[a: 1]`, whose key `a` is a `Scalar`. Pairs without brackets are placed at their first colon."""

    keys: tuple[Expression, ...]
    values: tuple[Expression, ...]

    def pairs(self) -> dict[str, Expression]:
        """The entries whose keys are written out."""
        return {str(k.value): v for k, v in zip(self.keys, self.values, strict=True) if isinstance(k, Scalar)}


class Name(Node, frozen=True):
    """A bare word: a variable, the target of `invoke`, or a statement without arguments such as `close`."""

    name: str


class Constant(Node, frozen=True):
    """`@name`."""

    name: str


class Index(Node, frozen=True):
    """`target[key]`, placed at the bracket, or `target.key`, placed at the dot with a `Scalar` for its key."""

    target: Expression
    key: Expression


class Unary(Node, frozen=True):
    """`not` is spelled `!` here."""

    operator: str
    operand: Expression


class Binary(Node, frozen=True):
    """Placed at the operator. `and` and `or` are spelled `&&` and `||` here, and `|>` has become a `Call`."""

    operator: str
    left: Expression
    right: Expression


class Assign(Node, frozen=True):
    """Placed at the `=`. The target is a `Name`, or an `Index` chain that starts at one."""

    target: Name | Index
    value: Expression


class Clause(Node, frozen=True):
    """`head -> body`, placed at the arrow."""

    head: Expression
    body: tuple[Expression, ...]


class Block(Node, frozen=True):
    """`do ... end`, or the `do:` and `else:` keywords. It has a `body` or `clauses`, never both."""

    body: tuple[Expression, ...] = ()
    clauses: tuple[Clause, ...] = ()
    otherwise: tuple[Expression, ...] | None = None
    after: tuple[Expression, ...] | None = None


class Call(Node, frozen=True):
    """`name` includes any module, as in `LLM.prompt`. `options` are the trailing pairs written without brackets."""

    name: str
    arguments: tuple[Expression, ...] = ()
    options: MapOf | None = None
    block: Block | None = None


Expression: TypeAlias = (
    Scalar | Symbol | Interpolation | ListOf | MapOf | Name | Constant | Index | Unary | Binary | Assign | Call
)


class Parameter(Node, frozen=True):
    name: str
    schema: Expression | None = None


class Definition(Node, frozen=True):
    """A block that can run. A test's `name` is its title; a dialog or task with only options has none."""

    kind: Literal["dialog", "task", "function", "test"]
    name: str
    body: tuple[Expression, ...]
    source: str
    """Its text, from its keyword to its last token."""
    options: MapOf | None = None
    guard: Expression | None = None
    parameters: tuple[Parameter, ...] = ()
    returns: Expression | None = None
    inner: tuple[Definition, ...] = ()
    """The dialogs written directly inside a dialog."""


class Declaration(Node, frozen=True):
    kind: Literal["dialog", "task"]
    name: str
    options: MapOf | None = None


class ConstantDefinition(Node, frozen=True):
    """`@name value`. `@intent hello(...)` arrives as `@hello intent(...)`."""

    name: str
    value: Expression


TopLevel: TypeAlias = Definition | Declaration | ConstantDefinition


def options_of(node: Call | Definition | Declaration) -> dict[str, Expression]:
    return node.options.pairs() if node.options else {}


def dialog_name(name: str) -> str:
    return "main" if name in MAIN else name


def root_of(path: Expression) -> Expression:
    """The `a` of `a.b[c]`."""
    return root_of(path.target) if isinstance(path, Index) else path


def walk(root: object) -> Iterator[Node]:
    """Every node in a node or a tuple of them, parents first."""
    pending = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            yield item
            pending += reversed(astuple(item)[1:])  # all fields but `place`
        elif isinstance(item, tuple):
            pending += reversed(item)
