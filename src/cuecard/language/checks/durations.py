"""Checks of the durations that are written out in a script."""

from collections.abc import Callable, Iterator
from typing import Any

from cuecard.errors import ScriptRuntimeError
from cuecard.language import nodes as n
from cuecard.language.checks.symbols import UNKNOWN, SymbolTable

_PAUSES = ("pause", "type")
_PACING = ("delay", "typing_indicator")
_OPTIONS = {
    "emit": ("in",),
    "ask": ("timeout", *_PACING),
    "await": ("timeout",),
    "say": _PACING,
    "show": _PACING,
    "KV.put": ("ttl",),
    **{f"http_{method}": ("timeout",) for method in ("get", "post", "put", "patch", "delete")},
}


def check_durations(symbols: SymbolTable, read_duration: Callable[[Any], object]) -> None:
    for node in _durations(symbols):
        match symbols.origin(node):
            case n.Unary(_, "-", n.Scalar(_, int(number) | float(number))):
                value = -number
            case _:
                value = symbols.value(node)
        if value is UNKNOWN or (isinstance(value, dict) and "$i18n" in value):
            continue
        try:
            read_duration(value)
        except ScriptRuntimeError as error:
            symbols.report(node.place, "bad-duration", str(error))


def _durations(symbols: SymbolTable) -> Iterator[n.Expression]:
    calls = [call for name in (*_PAUSES, *_OPTIONS) for call, _ in symbols.calls[name]]
    tests = tuple(form for form in symbols.definitions if form.kind == "test")
    calls += [node for node in n.walk(tests) if isinstance(node, n.Call) and node.name in _PAUSES]
    for call in calls:
        if call.name in _PAUSES:
            yield from call.arguments[:1]
        else:
            options = n.options_of(call)
            yield from (options[name] for name in _OPTIONS[call.name] if name in options)
