"""What an `ask` offers for each kind of `expecting:`, and which replies it accepts.

A widget's value comes from the client, so it is checked like any other input. Typed text works in its place, for
clients that cannot show it.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice

from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter import matching
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.schemas import Schema
from cuecard.interpreter.stdlib.dates import date_parse, moment
from cuecard.interpreter.values.coerce import as_integer, as_list, as_map
from cuecard.interpreter.values.types import Atom, Utterance, Value, Widget, listed, plain, text
from cuecard.language.signatures import UPLOADS
from cuecard.understanding.timezones import check_zone, find_zone

MAX_ERRORS = 100

_HINTS = {"item_picker": "long_choice", "date_picker": "date"}
_POINT = {
    "type": "object",
    "required": ["lat", "lon"],
    "properties": {
        "lat": {"type": "number", "minimum": -90, "maximum": 90},
        "lon": {"type": "number", "minimum": -180, "maximum": 180},
    },
}


class UnfitError(ValueError):
    """A widget does not take a value. Its `errors` are as those of `Schema.errors`."""

    def __init__(self, errors: list[dict[str, Value]]) -> None:
        self.errors = errors


def is_widget_data(message: Mapping[str, Value], *, has_shown_widget: bool) -> bool:
    """Whether a message is a widget's value. Its text then only describes that, and is not the user's own words.

    A client need not name the widget. Where there has been none, `data` is something of the client's own.
    """
    return names_widget(message) or (has_shown_widget and message.get("data") is not None)


def names_widget(message: Mapping[str, Value]) -> bool:
    return text(message.get("type")) in _READERS


@builtin()
def input_method(context: Environment, type: Value, config: Value = None) -> Widget:
    return _widget(type, context.without_secret_parts(config))


def _widget(type: Value, config: Value) -> Widget:
    if text(type) not in _READERS:
        raise ScriptRuntimeError(f"no widget named `{text(type)}`{did_you_mean(text(type), _READERS)}")
    return Widget(type=text(type), payload=plain(as_map("input_method", config)))


def _divided(expecting: Value) -> tuple[list[Widget], list[Atom], Value]:
    widgets, uploads, rest = [], [], []
    for one in listed(expecting):
        if isinstance(one, Widget):  # built anew, since a script may have changed its fields
            widgets.append(_widget(one.get("type"), one.get("payload")))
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


def offers(context: Environment, expecting: Value) -> tuple[list[Value], list[Value]]:
    """The quick replies and the `template` payloads that go with the question."""
    widgets, uploads, rest = _divided(expecting)
    replies = [*matching.labels(rest), *({"content_type": kind, "title": kind.capitalize()} for kind in uploads)]
    for widget in widgets:
        if widget["type"] == "date_picker":
            widget["payload"] = _with_days(context, widget["payload"])
    return replies, [{"template_type": "input_method", "input_method": dict(widget)} for widget in widgets]


def answer_to(context: Environment, expecting: Value, message: Utterance, question: str) -> Utterance | None:
    widgets, _, rest = _divided(expecting)
    for widget in widgets:
        if _is_for(widget, message):
            with suppress(ValueError):
                data = _READERS[widget["type"]](context, widget["payload"], message)
                return Utterance(message, type=widget["type"], data=data)
    if is_widget_data(message, has_shown_widget=bool(widgets)):
        return None
    return matching.expected(context, rest, message, question)


def _is_for(widget: Mapping[str, Value], message: Utterance) -> bool:
    return message["type"] == widget["type"] if names_widget(message) else True


def errors_in(context: Environment, widget: Mapping[str, Value], message: Utterance) -> list[dict[str, Value]]:
    """Why the widget does not take a message's value. There is no reason if that came from another widget."""
    try:
        if _is_for(widget, message):
            _READERS[widget["type"]](context, widget["payload"], message)
    except UnfitError as unfit:
        return unfit.errors
    return []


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


def _require(condition: object, keyword: str, **limit: Value) -> None:
    if not condition:
        raise UnfitError([{"path": [], "keyword": keyword, **limit}])


def _same(one: Value, other: Value) -> bool:
    """As in JSON, where `false` is not 0."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _item_picker(context: Environment, config: dict[str, Value], message: Utterance) -> Value:
    items = [item if isinstance(item, dict) else {"title": item} for item in as_list("items:", config.get("items"))]
    offered = [item.get("value", item.get("title")) for item in items]
    by_title = {text(item.get("title")): value for item, value in zip(items, offered, strict=True)}
    several, data = config.get("mode") == "multiple", message.get("data")
    if data is None and None in offered and names_widget(message):  # an item whose value is `nil`
        chosen = [None]
    elif data is None:
        typed = text(message).split(",") if several else [text(message)]
        titles = matching.with_labels(list(by_title), is_literal=lambda _: False)
        found = [matching.expected(context, titles, matching.utterance(one)) for one in typed]
        _require(all(one is not None and text(one) in by_title for one in found), "enum")
        chosen = [by_title[text(one)] for one in found]
    else:
        chosen = data if several and isinstance(data, list) else [data]
    _require(all(any(_same(value, one) for one in offered) for value in chosen), "enum")
    chosen = [value for value in offered if any(_same(value, one) for one in chosen)]
    if not several:
        return chosen[0]
    least = as_integer("min_items:", config.get("min_items", 1))
    most = as_integer("max_items:", config.get("max_items", len(items)))
    _require(least <= len(chosen), "minItems", limit=least)
    _require(len(chosen) <= most, "maxItems", limit=most)
    return chosen


def _form(_: Environment, config: dict[str, Value], message: Utterance) -> Value:
    _require(message.get("data") is not None, "required")
    if errors := list(islice(Schema(config.get("schema") or {}).errors(plain(message["data"])), MAX_ERRORS)):
        raise UnfitError(errors)
    return message["data"]


def _day(context: Environment, config: dict[str, Value], time: Value) -> str:
    """The day on which a time falls, in the picker's own zone or else the conversation's."""
    check_zone(config.get("timezone"), ScriptRuntimeError)
    return moment(time, find_zone(config.get("timezone")) or context.zone).date().isoformat()


def _with_days(context: Environment, config: dict[str, Value]) -> dict[str, Value]:
    """A date picker's settings, with a day for each time such as `date_now()`, so that a client has the same limits."""
    changed = dict(config)
    if limits := as_map("constraints:", config.get("constraints")):
        days = {end: _day(context, config, limits[end]) for end in ("min", "max") if limits.get(end)}
        changed["constraints"] = limits | days
    if config.get("default_value"):
        with suppress(ScriptRuntimeError):  # it is only a suggestion
            changed["default_value"] = _day(context, config, config["default_value"])
    return changed


def _date_picker(context: Environment, config: dict[str, Value], message: Utterance) -> Value:
    if message.get("data") is not None:
        time = date_parse(context, message["data"])
    else:
        answer = matching.expected(context, "[date]", message)
        time = text(answer["captures"]["date"]) if answer else None
    _require(time, "format", limit="date")
    day, limits = moment(time).date().isoformat(), _with_days(context, config).get("constraints") or {}
    _require(not limits.get("min") or limits["min"] <= day, "min_date", limit=limits.get("min"))
    _require(not limits.get("max") or day <= limits["max"], "max_date", limit=limits.get("max"))
    return day


def _numeric(_: Environment, config: dict[str, Value], message: Utterance) -> Value:
    given = message if message.get("data") is None else message["data"]
    digits = text(given).replace(" ", "").removesuffix(text(config.get("finish_on_key")))
    _require(re.fullmatch("[0-9]+", digits), "pattern", limit="^[0-9]+$")
    _require(config.get("num_digits") in (None, len(digits)), "num_digits", limit=config.get("num_digits"))
    return digits


def _location(_: Environment, __: dict[str, Value], message: Utterance) -> Value:
    if errors := list(Schema(_POINT).errors(plain(message.get("data")))):
        raise UnfitError(errors)
    return {axis: message["data"][axis] for axis in ("lat", "lon")}


def _closed(_: Environment, __: dict[str, Value], ___: Utterance) -> Value:
    raise UnfitError([])


_READERS: dict[str, Callable[[Environment, dict[str, Value], Utterance], Value]] = {
    "item_picker": _item_picker,
    "form": _form,
    "date_picker": _date_picker,
    "numeric": _numeric,
    "location": _location,
    "wait": lambda context, config, message: message.get("data") or {"timeout": True},
    "closed": _closed,
}
