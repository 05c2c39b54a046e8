"""The locales that a bot has texts in."""

from collections.abc import Iterator
from typing import Any

from cuecard.language import nodes as n
from cuecard.language.project.loader import Source
from cuecard.understanding.locales import canonical


def locales_of(source: Source) -> tuple[str, ...]:
    """The bot's own locale, the columns of its tables of translations, and the keys of its `$i18n` maps."""
    names = [source.bot["locale"], *source.translations, *_in_data([source.data, source.intents])]
    for node in n.walk(tuple(source.forms)):
        if isinstance(node, n.MapOf):
            keys = [str(key.value) for key in node.keys if isinstance(key, n.Scalar)]
            if "$i18n" in keys:
                names += keys
    return tuple(dict.fromkeys(filter(None, map(canonical, names))))


def _in_data(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        if "$i18n" in data:
            yield from data
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            if isinstance(item, dict | list):
                yield from _in_data(item)
