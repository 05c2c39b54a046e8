"""Checks of the durations and times that are written out in a script."""

from collections.abc import Callable, Iterator
from typing import Any

from cuecard.errors import ScriptRuntimeError
from cuecard.language import nodes as n
from cuecard.language.checks.symbols import UNKNOWN, SymbolTable
from cuecard.language.signatures import HTTP_METHODS

_PAUSES = ("pause", "type")
_PACING = ("delay", "typing_indicator")
_OPTIONS = {
    "emit": ("in",),
    "ask": ("timeout", *_PACING),
    "await": ("timeout",),
    "say": _PACING,
    "show": _PACING,
    "KV.put": ("ttl",),
    **{f"http_{method}": ("timeout",) for method in HTTP_METHODS},
}


Reader = Callable[[Any], object]


def check_durations(symbols: SymbolTable, read_duration: Reader, read_time: Reader) -> None:
    for node in _durations(symbols):
        _check(symbols, node, read_duration, "bad-duration")
    for call, _ in symbols.calls["emit"]:
        if at := n.options_of(call).get("at"):
            _check(symbols, at, read_time, "bad-time")


def _check(symbols: SymbolTable, node: n.Expression, read: Reader, code: str) -> None:
    match symbols.origin(node):
        case n.Unary(_, "-", n.Scalar(_, int(number) | float(number))):
            value = -number
        case _:
            value = symbols.value(node)
    if value is UNKNOWN or value is None or (isinstance(value, dict) and "$i18n" in value):
        return
    try:
        read(value)
    except ScriptRuntimeError as error:
        symbols.report(node.place, code, str(error))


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
