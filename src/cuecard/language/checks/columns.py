"""Checks that the columns which a script asks of a table are in it."""

from collections.abc import Iterator
from typing import Any

from cuecard.language import nodes as n
from cuecard.language.checks.symbols import MAX_HOPS, SymbolTable
from cuecard.text import folded_name

_GIVES_ROWS = ("filter", "sort", "reverse", "shuffle", "slice", "uniq", "first", "last", "item", "random")


def check_columns(symbols: SymbolTable) -> None:
    tables = symbols.source.columns
    for node in n.walk(tuple(symbols.source.forms)) if tables else ():
        for rows, key in _uses(node):
            if isinstance(column := key and symbols.value(key), str) and (name := _table(symbols, rows)) in tables:
                columns, file = tables[name], symbols.source.places[name].file
                if columns and column not in columns:
                    alike = [one for one in columns if folded_name(one) == folded_name(column)]
                    advice = f"it has {', '.join(columns):.200}"
                    fix = f"; did you mean `{alike[0]}`?" if alike else symbols.suggest(column, columns, advice)
                    symbols.warn(key.place, "unknown-column", f"{file} has no column `{column}`{fix}")


def _uses(node: n.Node) -> Iterator[tuple[n.Expression, Any]]:
    """Each expression that may give rows, with a key that is asked of them."""
    match node:
        case n.Index(_, rows, n.MapOf() as query) | n.Call(_, "filter", [rows, n.MapOf() as query]):
            yield from ((rows, key) for key in _fields(query))
        case n.Call(_, "filter", [rows], n.MapOf() as query):
            yield from ((rows, key) for key in _fields(query))
        case n.Index(_, rows, key) | n.Call(_, "pluck", [rows, key]):
            yield rows, key
        case n.Call(_, "sort", [rows]):
            yield rows, n.options_of(node).get("field")


def _fields(query: n.MapOf) -> Iterator[n.Expression]:
    for key, value in zip(query.keys, query.values, strict=True):
        if not (isinstance(key, n.Scalar) and str(key.value).startswith("_")):
            yield key
        elif isinstance(value, n.MapOf):
            yield from _fields(value)


def _table(symbols: SymbolTable, node: n.Expression) -> str:
    """The constant whose rows an expression gives, if that is plain to see."""
    for _ in range(MAX_HOPS):
        match symbols.origin(node):
            case n.Constant(name=name):
                return name
            case n.Index(_, rows, n.MapOf() | n.Scalar(value=int())):
                node = rows
            case n.Call(_, name, [rows, *_]) if name in _GIVES_ROWS and name not in symbols.names["function"]:
                node = rows
            case n.Name() as variable if variable in symbols.reads:
                owner, name = symbols.reads[variable], variable.name
                if (owner, name) not in symbols.loops or len(symbols.writes[owner][name]) > 1:
                    break
                node = symbols.loops[owner, name]
            case _:
                break
    return ""
