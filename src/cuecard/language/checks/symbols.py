"""What a bot defines and uses, as the checks share it, and the problems found so far."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Literal, TypeAlias

from cuecard.errors import Diagnostic, Location, did_you_mean
from cuecard.language import nodes as n
from cuecard.language.project.loader import Source

MAX_COMPARISONS = 100_000
"""After this many comparisons of names no more are suggested, which keeps the checks' time linear."""
MAX_STEPS = 10_000
MAX_HOPS = 30
"""A value counts as unknown if it takes more steps than that to build, or more hops than this to reach."""
RUNTIME_VARIABLES = "user conversation bot message answer event location attachment schedule_id error http _args"
SPECIAL_CONSTANTS = ("timeout", "ask_timeout", "delay", "typing_indicator", "llm_smart_model", "intents", "env")
UNKNOWN: Any = object()

Vertex: TypeAlias = Location | tuple[str, str]
"""A form by its place, or all the forms of one kind and name."""
Graph: TypeAlias = Mapping[Vertex, list[Vertex]]


class SymbolTable:
    def __init__(self, source: Source, tasks: Collection[str]) -> None:
        self.source, self.python_tasks = source, tasks
        self.problems = set(source.problems)
        self.partial = any(problem.place.file.lower().endswith(".bubble") for problem in source.problems)
        """A script did not parse, so a name that seems to be missing may be in it."""
        self.comparisons = 0

        self.definitions = [form for form in source.forms if isinstance(form, n.Definition)]
        for definition in self.definitions:  # The list grows as it is read.
            self.definitions += definition.inner
        self.declarations = {(f.kind, f.name): f for f in reversed(source.forms) if isinstance(f, n.Declaration)}
        self.constants = {f.name: f for f in reversed(source.forms) if isinstance(f, n.ConstantDefinition)}
        self.names: dict[str, set[str]] = defaultdict(set, task=set(tasks))
        self.names["constant"] = {*self.constants, *source.data, *source.intents, *SPECIAL_CONSTANTS}
        self.uses: dict[Vertex, list[Vertex]] = defaultdict(list)
        """From a name to its forms, and from a form to the dialogs, functions and constants that it names."""
        for name, constant in self.constants.items():
            self.uses["constant", name].append(constant.place)
        for definition in self.definitions:
            for name in n.MAIN if definition.name in n.MAIN else (definition.name,):
                self.names[definition.kind].add(name)
                self.uses[definition.kind, name].append(definition.place)

        self.calls: dict[str, list[tuple[n.Call, Location]]] = defaultdict(list)
        """By builtin: each call of it, with the place of its form."""
        self.writes: dict[Location | None, dict[str, list[n.Expression | None]]] = defaultdict(dict)
        """By the form that owns a variable (`None` for globals) and its name: what is assigned, where that is plain."""
        self.writes[None] = {name: [None] for name in RUNTIME_VARIABLES.split()}
        self.loops: dict[tuple[Location | None, str], n.Expression] = {}
        """By its owner and name, what the variable of a `repeat` runs over."""
        self.reads: dict[n.Name, Location | None] = {}
        """Each use of a variable, with its owner."""

    def report(self, place: Location, code: str, message: str, severity: Literal["error", "warning"] = "error") -> None:
        self.problems.add(Diagnostic(place, code, message, severity, self.source.excerpt(place)))

    def warn(self, place: Location, code: str, message: str) -> None:
        self.report(place, code, message, "warning")

    def suggest(self, name: str, known: Collection[str], otherwise: str) -> str:
        """The end of a message: the name that was likely meant, or else this advice."""
        self.comparisons += len(known)
        affordable = self.comparisons < MAX_COMPARISONS and len(name) < 100
        return (affordable and did_you_mean(name, known)) or f"; {otherwise}"

    def require(self, place: Location, kind: str, name: str) -> None:
        if name not in self.names[kind] and not self.partial and not (kind == "constant" and self._may_be_lost(name)):
            other, verb = ("dialog", "invoke") if kind == "task" else ("task", "perform")
            fix = self.suggest(name, self.names[kind], "define it, or correct the name")
            if kind != "constant" and name in self.names[other]:
                fix = f"; it is a {other}, which runs with `{verb} {name}`"
            self.report(place, f"unknown-{kind}", f"no {kind} named `{name}`{fix}")

    def _may_be_lost(self, constant: str) -> bool:
        """Whether a file with a mistake in it may define this. Intents and integrations can have any name."""
        return bool(self.source.incomplete & {constant, "intents", "integrations"})

    def allow(self, options: n.MapOf | None, known: Collection[str], owner: str) -> None:
        for key in options.keys if options else ():
            if isinstance(key, n.Scalar) and key.value not in known:
                advice = f"its options are {', '.join(sorted(known))}" if known else "it takes none"
                message = f"{owner} has no option `{key.value}`{self.suggest(str(key.value), known, advice)}"
                self.report(key.place, "unknown-option", message)

    def origin(self, node: n.Expression) -> n.Expression:
        """The expression behind a constant, or behind a variable that is assigned only once."""
        for _ in range(MAX_HOPS):
            match node:
                case n.Constant(name=name) if name in self.constants:
                    node = self.constants[name].value
                case n.Name(name=name) if node in self.reads:
                    writes = self.writes[self.reads[node]].get(name, [])
                    if len(writes) != 1 or not writes[0]:
                        break
                    node = writes[0]
                case _:
                    break
        return node

    def value(self, root: n.Expression) -> Any:
        """The data that an expression always has, or `UNKNOWN`."""
        steps = count()

        def build(node: n.Expression, depth: int) -> Any:
            if next(steps) > MAX_STEPS or depth > MAX_HOPS:
                raise LookupError
            match self.origin(node):
                case n.Scalar(value=value) | n.Symbol(name=value):
                    return value
                case n.ListOf(items=items):
                    return [build(item, depth + 1) for item in items]
                case n.MapOf(keys=keys, values=values):
                    return {str(build(k, depth + 1)): build(v, depth + 1) for k, v in zip(keys, values, strict=True)}
                case n.Constant(name=name) if self.source.data[name] is not None:
                    return self.source.data[name]
                case n.Index(target=target, key=n.Scalar(value=key)):
                    return build(target, depth + 1)[key]
            raise LookupError

        try:
            return build(root, 0)
        except (LookupError, TypeError):
            return UNKNOWN


def reach(graph: Graph, roots: Iterable[Vertex], seen: set[Vertex]) -> Iterator[Vertex]:
    """What the roots lead to and is not yet in `seen`, each after all that it leads to in turn."""
    path: list[tuple[Vertex | None, Iterator[Vertex]]] = [(None, iter(roots))]
    while path:
        if following := next((vertex for vertex in path[-1][1] if vertex not in seen), None):
            seen.add(following)
            path.append((following, iter(graph.get(following, ()))))
        elif finished := path.pop()[0]:
            yield finished


def inverse(graph: Graph) -> Graph:
    sources: dict[Vertex, list[Vertex]] = defaultdict(list)
    for source, targets in graph.items():
        for target in targets:
            sources[target].append(source)
    return sources
