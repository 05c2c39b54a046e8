"""What an `ask` offers for each kind of `expecting:`, and which replies it accepts.

A widget's value comes from the client, so it is checked like any other input. Typed text works in its place, for
clients that cannot show it.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter import matching
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.schemas import Schema
from cuecard.interpreter.stdlib.dates import date_parse, moment
from cuecard.interpreter.values.coerce import as_integer, as_list, as_map
from cuecard.interpreter.values.types import Atom, Utterance, Value, Widget, listed, plain, text
from cuecard.language.signatures import UPLOADS

_HINTS = {"item_picker": "long_choice", "date_picker": "date"}


@builtin()
def input_method(type: Value, config: Value = None) -> Widget:
    if text(type) not in _READERS:
        raise ScriptRuntimeError(f"no widget named `{text(type)}`{did_you_mean(text(type), _READERS)}")
    return Widget(type=text(type), payload=plain(as_map("input_method", config)))


def _divided(expecting: Value) -> tuple[list[Widget], list[Atom], Value]:
    widgets, uploads, rest = [], [], []
    for one in listed(expecting):
        if isinstance(one, Widget):  # built anew, since a script may have changed its fields
            widgets.append(input_method(one.get("type"), one.get("payload")))
        elif isinstance(one, Atom) and one in UPLOADS:
            uploads.append(one)
        else:
            rest.append(one)
    return widgets, uploads, rest if isinstance(expecting, list) else next(iter(rest), None)


def matchers_of(expecting: Value) -> Value:
    """All but its widgets and uploads."""
    return _divided(expecting)[2]


def item_titles(expecting: Value) -> list[str]:
    pickers = [widget["payload"] for widget in _divided(expecting)[0] if widget["type"] == "item_picker"]
    items = [item for picker in pickers for item in as_list("items:", picker.get("items"))]
    return [text(item.get("title") if isinstance(item, dict) else item) for item in items]


def offers(expecting: Value) -> tuple[list[Value], list[Value]]:
    """The quick replies and the `template` payloads that go with the question."""
    widgets, uploads, rest = _divided(expecting)
    replies = [*matching.labels(rest), *({"content_type": kind, "title": kind.capitalize()} for kind in uploads)]
    return replies, [{"template_type": "input_method", "input_method": dict(widget)} for widget in widgets]


def answer_to(context: Environment, expecting: Value, message: Utterance, question: str) -> Utterance | None:
    widgets, _, rest = _divided(expecting)
    for widget in widgets:
        with suppress(ValueError):
            data = _READERS[widget["type"]](context, widget["payload"], message)
            return Utterance(message, type=widget["type"], data=data)
    return matching.expected(context, rest, message, question)


def hint_for(context: Environment, expecting: Value) -> str | None:
    """What to tell a customer whose reply was unclear, if there are words for it in their language."""
    from cuecard.understanding.phrases import choice_hint, hint

    widgets, uploads, rest = _divided(expecting)
    kinds = {kind for pattern in matching.patterns(matching.matchers(rest)) for kind in pattern.kinds}
    kinds |= {_HINTS.get(widget["type"], "other") for widget in widgets}
    offered = matching.labels(rest)
    if offered and not kinds and not uploads:
        return choice_hint(offered, context.locale)
    return hint(kinds.pop() if len(kinds) == 1 and not offered else "other", context.locale)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _item_picker(context: Environment, config: dict[str, Value], message: Utterance) -> Value:
    items = [item if isinstance(item, dict) else {"title": item} for item in as_list("items:", config.get("items"))]
    offered = [item.get("value", item.get("title")) for item in items]
    by_title = {text(item.get("title")): value for item, value in zip(items, offered, strict=True)}
    several, data = config.get("mode") == "multiple", message.get("data")
    if data is None:
        typed = text(message).split(",") if several else [text(message)]
        titles = matching.with_labels(list(by_title), is_literal=lambda _: False)
        found = [matching.expected(context, titles, matching.utterance(one)) for one in typed]
        _require(all(text(one) in by_title for one in found))
        chosen = [by_title[text(one)] for one in found]
    else:
        chosen = data if several and isinstance(data, list) else [data]
    _require(all(value in offered for value in chosen))
    chosen = [value for value in offered if value in chosen]
    if not several:
        return chosen[0]
    least, most = config.get("min_items", 1), config.get("max_items", len(items))
    _require(as_integer("min_items:", least) <= len(chosen) <= as_integer("max_items:", most))
    return chosen


def _form(_: Environment, config: dict[str, Value], message: Utterance) -> Value:
    _require(message.get("data") is not None)
    return Schema(config.get("schema") or {}).check(message["data"])


def _date_picker(context: Environment, config: dict[str, Value], message: Utterance) -> Value:
    if message.get("data"):
        time = date_parse(context, message["data"])
    else:
        answer = matching.expected(context, "[date]", message)
        time = text(answer["captures"]["date"]) if answer else None
    _require(time)
    day, limits = moment(time).date(), as_map("constraints:", config.get("constraints"))
    _require(not limits.get("min") or moment(limits["min"]).date() <= day)
    _require(not limits.get("max") or day <= moment(limits["max"]).date())
    return day.isoformat()


def _numeric(_: Environment, config: dict[str, Value], message: Utterance) -> Value:
    digits = text(message.get("data") or message).replace(" ", "").removesuffix(text(config.get("finish_on_key")))
    _require(re.fullmatch("[0-9]+", digits) and config.get("num_digits") in (None, len(digits)))
    return digits


def _location(_: Environment, __: dict[str, Value], message: Utterance) -> Value:
    match message.get("data"):
        case {"lat": int(lat) | float(lat), "lon": int(lon) | float(lon)} if abs(lat) <= 90 and abs(lon) <= 180:
            return {"lat": lat, "lon": lon}
    raise ValueError


_READERS: dict[str, Callable[[Environment, dict[str, Value], Utterance], Value]] = {
    "item_picker": _item_picker,
    "form": _form,
    "date_picker": _date_picker,
    "numeric": _numeric,
    "location": _location,
    "wait": lambda context, config, message: message.get("data") or {"timeout": True},
    "closed": lambda context, config, message: _require(False),
}
