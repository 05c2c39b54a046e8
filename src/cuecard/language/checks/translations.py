"""Checks of the texts in `_("...")` against the tables of translations."""

from cuecard.errors import Location
from cuecard.language import nodes as n
from cuecard.language.checks.symbols import SymbolTable
from cuecard.text import as_typed
from cuecard.understanding.locales import nearest


def check_translations(symbols: SymbolTable) -> None:
    source = symbols.source
    calls = [call for call, _ in symbols.calls["_"]]
    originals = {call.place: _original(call) for call in calls}
    written = {place: text for place, text in originals.items() if text is not None}
    _missing(symbols, written)
    if len(written) == len(originals) and not symbols.partial:  # a computed text could be any of them
        used = set(written.values())
        for text, place in source.translated.items():
            if text not in used:
                fix = symbols.suggest(text, used, "remove the row")
                symbols.warn(place, "unused-translation", f"no `_(...)` has this text{fix}")


def _original(call: n.Call) -> str | None:
    """The text as a table has it, or `None` if it is computed."""
    match call.arguments:
        case [n.Scalar(_, str(text)) | n.Interpolation(_, _, text)]:
            return as_typed(text)
    return None


def _missing(symbols: SymbolTable, written: dict[Location, str]) -> None:
    """A column may leave a text to another in its language, or in the bot's own language to the script."""
    tables, default = symbols.source.translations, symbols.source.bot["locale"]
    wanted = [locale for locale in tables if locale == default or not nearest(locale, (default,))]
    for place, text in written.items():
        available = tuple(locale for locale, table in tables.items() if text in table)
        if missing := [locale for locale in wanted if not nearest(locale, available)]:
            message = f"this text has no translation into {', '.join(missing)}; add it to the table, as written here"
            symbols.warn(place, "missing-translation", message)
