"""The constants, data, translations and functions that a routine may use, and whether two programs agree on them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, astuple

from cuecard.language import nodes as n
from cuecard.language.ir import Apply, Program, Routine
from cuecard.language.project.loader import Source
from cuecard.text import as_typed

_CALLED = {"perform": "task", "invoke": "dialog", "goto": "dialog", "reset": "dialog"}
_IN_PATTERN = re.compile(r"@(\w+)")


class Dependency(NamedTuple):
    kind: str
    """`constant`, `prompt`, `translation`, `function`, `task` or `dialog`."""
    name: str
    """Empty for the translation of a computed text, which may be any."""

    def __str__(self) -> str:
        if self.kind == "translation":
            return f'the translation of "{self.name:.40}"' if self.name else "a translation"
        prefix = {"constant": "@", "prompt": "@prompts."}.get(self.kind, f"{self.kind} ")
        return f"`{prefix}{self.name}`"


def dependencies(source: Source, program: Program, routine: Routine, *, deep: bool) -> list[Dependency]:
    """Those of its own statements and its inner dialogs' heads; if `deep`, also of each dialog and task it leads to."""
    found: dict[Dependency, None] = {}
    pending, seen = [routine], set()
    while pending:
        if (current := pending.pop()).key in seen:
            continue
        seen.add(current.key)
        pending += [part for one in (current, *current.inner) for part in (one.guard, *one.heads.values()) if part]
        if deep and current.kind == "dialog":
            pending += current.inner
            for moment in ("before", "after"):
                pending += program.headed.get(("task", f"{moment} {current.name}"), ())
        if deep and any(map(_emits_to_self, current.steps)):
            for kind in ("task", "dialog"):
                pending += program.headed.get((kind, "event"), ())
        for used in _used_by(source, program, current):
            if used.kind not in ("task", "dialog"):
                found[used] = None
            if used.kind == "constant" and used.name in program.constants:
                pending.append(program.constants[used.name])
            elif used.kind == "function" or deep:
                pending += program.named.get(used, ())
    return list(found)


def _emits_to_self(step: object) -> bool:
    """Whether it sends an event that this conversation handles at once."""
    if not (isinstance(step, Apply) and step.name == "emit" and step.options):
        return False
    options = step.options.pairs()
    return options.keys() == {"to"} and isinstance(to := options["to"], n.Symbol) and to.name == "self"


def _used_by(source: Source, program: Program, routine: Routine) -> Iterator[Dependency]:
    for step in routine.steps:
        if isinstance(step, Apply):
            if step.name == "agentloop":  # a running agent follows its prompt
                continue
            yield from _called(program, step)
        members = set()
        for node in n.walk(astuple(step)):
            match node:
                case n.Index(_, n.Constant(place, "prompts"), n.Scalar(_, str(id))):
                    members.add(place)
                    yield Dependency("prompt", id)
                case n.Constant(place, name) if place not in members:
                    yield Dependency("constant", name)
                case n.Scalar(_, str(text)):
                    names = _IN_PATTERN.findall(text)
                    yield from (Dependency("constant", name) for name in names if name in source.intents)
                    yield from (Dependency("constant", name) for name in names if name in program.constants)


def _called(program: Program, step: Apply) -> Iterator[Dependency]:
    first = _literal(step.arguments[0]) if step.arguments else ""
    if ("function", step.name) in program.named:
        yield Dependency("function", step.name)
    elif step.name in ("_", "%translate"):
        yield Dependency("translation", as_typed(first))
    elif step.name in _CALLED:
        yield Dependency(_CALLED[step.name], first)
    elif step.name == "prompt" and step.options:
        yield Dependency("dialog", _literal(step.options.pairs().get("dialog")))


def _literal(node: object) -> str:
    return str(node.value) if isinstance(node, n.Scalar) else ""


def definition(source: Source, program: Program, dependency: Dependency) -> Any:
    """Data that is equal in two programs if the dependency itself is the same in both."""
    kind, name = dependency
    if kind == "function":
        return [routine.key for routine in program.named.get(dependency, ())]
    if kind == "prompt":
        return source.data.get("prompts", {}).get(name)
    if kind == "translation":
        tables = source.translations
        return {locale: table[name] for locale, table in tables.items() if name in table} if name else tables
    if name in program.constants:
        return shape(program.constants[name].steps)
    return source.intents if name == "intents" else source.intents.get(name, source.data.get(name))


def shape(code: Any) -> Any:
    """Steps or nodes without their places, so that moving them changes nothing."""
    if isinstance(code, Struct):
        fields = asdict(code)
        return type(code), [shape(fields[name]) for name in fields if name not in ("place", "slot")]
    return list(map(shape, code)) if isinstance(code, list | tuple) else (isinstance(code, bool), code)
