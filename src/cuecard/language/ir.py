"""A compiled program: flat lists of steps, which can stop at any call and go on later.

Every call is a step of its own, so the expressions inside steps never wait. What an interrupted expression has already
worked out is *held* in the frame under its slot. A slot is a line and column counted from the start of the top-level
definition, and a routine's key holds a hash of that definition's text. So a saved frame speaks only of source, and
means the same to any compiler.
"""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

from cuecard.errors import Location
from cuecard.language.nodes import Expression, MapOf, Node


class Temporary(Node, frozen=True):
    """The value of an expression that an earlier step worked out. Reading it uses it up, unless `kept`."""

    slot: str
    kept: bool = False


Operand: TypeAlias = Expression | Temporary


class Step(Struct, gc=False):
    place: Location


class Hold(Step):
    slot: str
    value: Operand


class Release(Step):
    slot: str


class Store(Step):
    name: str
    keys: tuple[Operand, ...]
    value: Operand


class Apply(Step):
    """Call a builtin or a function. If the result is `wanted`, hold it."""

    slot: str
    name: str
    arguments: tuple[Operand, ...]
    options: MapOf | None
    wanted: bool


class Jump(Step):
    """Go to step `to`: always, or when the truth of `test` is `when`."""

    test: Operand | None = None
    when: bool = False
    to: int = -1


class Next(Step):
    """Set `name` to the next of the items held as `[items, done]` in `slot`; after the last, go to step `to`."""

    slot: str
    name: str
    to: int = -1


class Return(Step):
    value: Operand


class Routine(Struct):
    """A definition, or with the kind `value` an expression that stands outside any block."""

    key: str
    kind: str
    name: str
    place: Location
    steps: list[Step] = []
    calls: dict[str, int] = {}
    """The index of each `Apply`, by its slot."""
    guard: Routine | None = None
    heads: dict[str, Routine] = {}
    """Its options, such as `trigger`."""
    parameters: tuple[str, ...] = ()
    inner: list[Routine] = []


class Program(Struct):
    routines: dict[str, Routine] = {}
    """Every routine, by key."""
    named: dict[tuple[str, str], list[Routine]] = {}
    """Top-level definitions by kind and name, in source order."""
    headed: dict[tuple[str, str], list[Routine]] = {}
    """Top-level definitions by kind and each option that they have. A hook's option includes its target: `before x`."""
    constants: dict[str, Routine] = {}
    declarations: dict[tuple[str, str], Routine] = {}
    """By kind and name, what gives the map of its `description` and its schemas `in` and `out`."""
    builtins: set[str] = set()
    """The names of all that is called."""
